package kvm

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/host"
	"github.com/pcipass/pcipass/pci"
)

func TestDisksListsEachKindOfSourceThatTheGuestNeeds(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/fast.xml", []byte("<pool type='logical'><target><path>/dev/vg0</path></target></pool>"), 0o600))
	files := host.Files{Locate: func(name string) string { return filepath.Join(dir, filepath.Base(name)) }}
	g := hv.Guest{
		Config: []byte(`<domain><name>a</name><devices>
			<disk type='file'><source file='/srv/a.qcow2'/><backingStore type='block'><source dev='/dev/sdb'/></backingStore></disk>
			<disk type='volume'><source pool='fast' volume='a'/></disk>
			<disk type='volume'><source pool='unknown' volume='b'/></disk>
			<disk type='nvme'><source type='pci' namespace='1'><address bus='0x04' slot='0x02'/></source></disk>
			<disk type='block'><source dev='/dev/sr0' startupPolicy='optional'/></disk>
			<disk type='network'><source protocol='rbd' name='p/a'/></disk>
			<disk type='file' device='cdrom'/>
			<filesystem type='mount'><source dir='/data'/></filesystem>
			<interface type='direct'><source dev='eno1'/></interface>
			</devices></domain>`),
		LiveConfig: []byte(`<domain><name>a</name><devices><disk type='block'><source dev='/dev/sdc'/></disk></devices></domain>`),
	}
	assert.Equal(t, []hv.GuestDisk{
		{Path: "/srv/a.qcow2"}, {Path: "/dev/sdb"}, {Path: "/dev/vg0/a"}, {Controller: new(pci.MustParseAddress("04:02.0"))},
		{Path: "/data"}, {Path: "/dev/sdc"},
	}, Libvirt(nil, "", nil).(hv.DiskLister).Disks(files, g))
}
