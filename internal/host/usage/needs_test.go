package usage

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/pci"
)

// spareDisk has the idle partition nvme0n1p2 behind the first function, as udev describes it.
func spareDisk(t *testing.T) *machine {
	m := twoDisks(t)
	for _, link := range []string{"by-uuid/5a1e-00ff", `by-label/my\x20data`, "by-partuuid/0c-02", "by-partlabel/data", "by-id/nvme-X-part2", "by-id/lvm-pv-uuid-AbC"} {
		m.link("/dev/disk/"+link, "../../nvme0n1p2")
	}
	m.put("/etc/lvm/backup/my-vg", strings.ReplaceAll(`my-vg {|id = "zzz"|physical_volumes {|pv0 {|id = "AbC"|device = "/dev/sda"	# Hint only|}|}|`+
		`logical_volumes {|a-1 {|id = "yyy"|segment1 {|stripes = [|"pv0", 0|]|}|}|}|}`, "|", "\n"))
	return m
}

func (m *machine) stoppedArray() {
	m.put("/etc/mdadm/mdadm.conf", "# ARRAY /dev/md/1 UUID=3aaa0122:29827cfa:5331ad66:ca767371\nARRAY /dev/md/0 metadata=1.2\n  UUID=3aaa0122:29827cfa:5331ad66:ca767371")
	m.put("/run/udev/data/b259:2", "E:ID_FS_TYPE=linux_raid_member\nE:ID_FS_UUID=3aaa0122-2982-7cfa-5331-ad66ca767371")
}

func (m *machine) needs(a pci.Address, guests ...*hv.Guest) []Need {
	return ReadWithGuests(m, m.devices, guests).Uses[a].Needs
}

func TestFstabNeedsADiskByEachOfItsNames(t *testing.T) {
	for _, source := range []string{
		"/dev/nvme0n1p2", "UUID=5a1e-00ff", `uuid="5A1E-00FF"`, `LABEL=my\040data`, "PARTUUID=0c-02", "PARTLABEL=data", "ID=nvme-X-part2",
		"/dev/disk/by-id/nvme-X-part2", "/dev/my-vg/a-1", "/dev/mapper/my--vg-a--1", "/dev/md0", "/dev/md/0", "/dev/md0p1", "/dev/mapper/vault",
	} {
		m := spareDisk(t)
		m.stoppedArray()
		m.put("/etc/crypttab", "vault PARTLABEL=data none luks,noauto")
		m.put("/etc/fstab", "\ufeff"+source+"\t/data ext4 defaults 0 2\r\n\r\n#/dev/sda /old ext4 defaults\r\ntmpfs /tmp tmpfs defaults\r\n/dev/pts /jail none bind\r")
		assert.Equal(t, []Need{{Text: "/etc/fstab needs nvme0n1p2 for /data"}}, m.needs(first), source)
		assert.Empty(t, m.needs(second), source)
	}
}

func TestEachLineSaysWhetherTheBootNeedsItsDisk(t *testing.T) {
	data := Need{Text: "/etc/fstab needs nvme0n1p2 for /data"}
	optional, vault := Need{Text: data.Text, Optional: true}, Need{Text: "/etc/crypttab needs nvme0n1p2 for vault"}
	for line, want := range map[string][]Need{
		"fstab /dev/nvme0n1p2 /data":                                 {data},
		"fstab /dev/nvme0n1p2 /data ext4 noauto":                     nil,
		"fstab /dev/nvme0n1p2 /data ext4 noauto,auto":                {data},
		"fstab /dev/nvme0n1p2 /data ext4 rw,nofail":                  {optional},
		"fstab /dev/nvme0n1p2 /data ext4 noauto,x-systemd.automount": {optional},
		"fstab /dev/nvme0n1p2 none swap sw":                          {{Text: "/etc/fstab needs nvme0n1p2 for swap"}},
		"fstab /dev/sda /data xfs logdev=/dev/nvme0n1p2":             {data},
		"fstab UUID=other /data ext4 nofail":                         nil,
		"fstab server:/data /data nfs defaults":                      nil,
		"fstab UUID=other /data ext4 defaults":                       {{Text: "/etc/fstab may need nvme0n1p2, of a stopped array or volume group, for /data"}},
		"crypttab vault UUID=5a1e-00ff":                              {vault},
		"crypttab vault UUID=5a1e-00ff none noauto":                  nil,
		"crypttab vault UUID=5a1e-00ff none noauto,initramfs":        {vault},
		"crypttab vault /dev/sda /key:PARTLABEL=data luks":           {vault},
		"crypttab vault /dev/sda /dev/disk/by-partlabel/data:/key":   {vault},
		"crypttab vault /dev/sda /dev/random swap":                   nil,
	} {
		m := spareDisk(t)
		file, text, _ := strings.Cut(line, " ")
		m.put("/etc/"+file, text)
		assert.Equal(t, want, m.needs(first), line)
	}
}

func TestEachDeviceOfABtrfsIsNeeded(t *testing.T) {
	m := spareDisk(t)
	m.put("/run/udev/data/b8:0", "S:disk/by-uuid/5a1e-00ff\nE:ID_FS_UUID_ENC=5a1e-00ff")
	m.put("/etc/fstab", "UUID=5a1e-00ff /pool btrfs defaults")
	assert.Len(t, m.needs(first), 1)
	assert.Equal(t, []Need{{Text: "/etc/fstab needs sda for /pool"}}, m.needs(second))
}

func TestADiskInUseIsNotAlsoNeededAtBoot(t *testing.T) {
	m := spareDisk(t)
	m.put("/etc/fstab", "/dev/nvme0n1p2 / ext4 defaults")
	m.mounts("self", "1 0 259:2 / / rw - ext4 /dev/root rw")
	assert.Empty(t, m.needs(first))
	assert.False(t, m.wasTouched("/run/udev/data/b259:2"))
}

// withFindfs is a machine on which findfs knows one tag.
type withFindfs struct{ *machine }

func (withFindfs) Run(_ context.Context, program string, args ...string) (string, error) {
	if program == "findfs" && slices.Equal(args, []string{"LABEL=data"}) {
		return "/dev/nvme0n1p2\n", nil
	}
	return "", exec.ErrNotFound
}

func TestWithoutUdevFindfsResolvesATag(t *testing.T) {
	m := twoDisks(t)
	m.put("/etc/fstab", "LABEL=data /data ext4 defaults\nLABEL=gone /gone ext4 defaults")
	assert.Equal(t, []Need{{Text: "/etc/fstab needs nvme0n1p2 for /data"}}, Read(withFindfs{m}, m.devices).Uses[first].Needs)
}

func TestAnyLabelIsFoundAmidAnyText(t *testing.T) {
	m := spareDisk(t)
	rapid.Check(t, func(t *rapid.T) {
		label := rapid.StringMatching(`[a-zé][a-z/ =:é]{0,9}`).Draw(t, "label")
		m.put("/run/udev/data/b8:0", "E:ID_FS_LABEL_ENC="+strings.NewReplacer(" ", `\x20`, "/", `\x2f`).Replace(label))
		noise := rapid.String().Draw(t, "noise")
		m.put("/etc/crypttab", noise)
		m.put("/etc/fstab", fmt.Sprintf("%s\nLABEL=%s /x ext4 rw", noise, strings.ReplaceAll(label, " ", `\040`)))
		assert.Contains(t, m.needs(second), Need{Text: "/etc/fstab needs sda for /x"})
	})
}

// oneDisk is a toolstack whose guests have the disk at a path.
type oneDisk struct {
	hv.Toolstack
	path string
}

func (o oneDisk) Disks(pci.FS, hv.Guest) []hv.GuestDisk { return []hv.GuestDisk{{Path: o.path}} }

func TestAGuestNeedsItsDiskByAnyPath(t *testing.T) {
	for path, want := range map[string]string{
		"/dev/nvme0n1":                 "vm uses nvme0n1",
		"/dev/disk/by-id/nvme-X-part2": "vm uses nvme0n1p2 through /dev/disk/by-id/nvme-X-part2",
		"/srv/link":                    "vm uses nvme0n1p2",
		"/srv/node":                    "vm uses nvme0n1p2",
		"/dev/running/lv":              "vm uses nvme0n1p2 through /dev/running/lv",
		"/dev/my-vg/a-1":               "vm uses nvme0n1p2 through /dev/my-vg/a-1",
		"/images/a.qcow2":              "vm uses nvme0n1p2",
		"/dev/my-vg/deleted":           "",
		"/srv/a.qcow2":                 "",
		"/srv/loop":                    "",
		"/nfs/link":                    "",
	} {
		m := spareDisk(t)
		m.link("/srv/link", "/dev/disk/by-partlabel/data")
		m.link("/nfs/link", "/dev/nvme0n1")
		m.link("/srv/loop", "loop")
		m.numbers["/srv/node"] = hv.DeviceNumber{Block: true, Major: 259, Minor: 2}
		m.link("/dev/running/lv", "../dm-0")
		m.add("block", "virtual/block/dm-0", "dev=253:0", "slaves/md0=")
		m.add("block", "virtual/block/md0", "dev=9:0", "slaves/nvme0n1p2=")
		m.put("/etc/fstab", "PARTLABEL=data /images/ ext4 noauto")
		m.mounts("self", "2 1 0:40 / /nfs rw - nfs4 files:/x rw")
		needs := m.needs(first, &hv.Guest{Name: "vm", Toolstack: oneDisk{path: path}}, &hv.Guest{Name: "other"})
		if want == "" {
			assert.Empty(t, needs, path)
		} else {
			assert.Equal(t, []Need{{Text: want, Guest: "vm"}}, needs, path)
		}
		require.False(t, m.wasTouched("/nfs/link"))
	}
}
