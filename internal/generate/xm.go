package generate

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/lazyregexp"
	"github.com/pcipass/pcipass/templates"
)

func init() {
	Register(Kind{
		Name: "xm", Summary: "A whole Xen guest for xend and xm, PV or HVM", File: "guest.cfg", Hypervisor: hv.Xen,
		Help:    "xend takes permissive mode and quirks from files of its own: see permissive-sxp and quirks-sxp.",
		Example: "  pcipass --from lspci.txt generate xm 01:00.0 --name vm01 --memory 1G -o vm01.cfg",
		New:     newXm,
	})
}

var xendName = lazyregexp.New(`^[\w.:+-]+$`)

func newXm(flags *pflag.FlagSet) Writer {
	const memoryGiB, vcpus = 1, 2 // hosts that run xend are small
	_, complete := domUFlags(flags, pv, memoryGiB, vcpus)
	return func(_ context.Context, j *Job) (string, error) {
		u, err := complete(j)
		switch {
		case err != nil:
			return "", err
		case !xendName.MatchString(u.Name):
			return "", hv.UsageError("xend takes only letters, digits and _ . : + - in a guest's name", "choose another --name")
		case u.os == win11:
			return "", hv.UsageError("Windows 11 needs UEFI, which xend does not have", "use `generate xl` or `generate domain`")
		case !u.PV && u.Kernel != "":
			return "", hv.UsageError("xend cannot boot an HVM guest from --kernel", "leave it out, or use --type pv")
		case u.disk.format() != "raw":
			return "", hv.UsageError("a disk for xend must be raw", "convert it with `qemu-img convert -O raw`")
		}
		drive, cdrom := "xvda", "xvdc"
		if !u.PV {
			drive, cdrom = "hda", "hdc"
		}
		if u.disk != "" {
			u.Disks = append(u.Disks, xendSource(u.disk)+","+drive+",w")
		}
		if u.iso != "" {
			u.Disks = append(u.Disks, xendSource(disk(u.iso))+","+cdrom+":cdrom,r")
		}
		return templates.Render("xm", u)
	}
}

func xendSource(d disk) string {
	if d.block() {
		return "phy:" + string(d)
	}
	return "file:" + string(d)
}
