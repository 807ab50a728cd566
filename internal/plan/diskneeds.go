package plan

import (
	"strings"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/inventory"
	"github.com/pcipass/pcipass/pci"
)

// checkBootDisks refuses a function whose disks the host needs at its next boot. it and moveCard begin the reason and the hint.
func (d *draft) checkBootDisks(device *pci.Device, it, moveCard string) {
	const fix = "remove the disk's line from that file, or add the option noauto to it"
	var required, optional []string
	for _, need := range d.Usage.Uses[device.Address].Needs {
		switch {
		case need.Guest != "":
		case need.Optional:
			optional = append(optional, need.Text)
		default:
			required = append(required, need.Text)
		}
	}
	if len(required) > 0 {
		d.refuse(CodeBootDisk, device, it+" backs a disk that the host needs at boot", moveCard+fix, required...)
	}
	d.warnOfDisks(CodeBootDisk, device, "the host boots without its disk, but will use it again whenever it has it", fix, optional)
}

// checkGuestDisks refuses a function whose disks another guest needs at its next start.
func (d *draft) checkGuestDisks(device *pci.Device, it, moveCard string) {
	const fix = "remove the disk from that guest's config"
	var own, others []string
	for _, need := range d.Usage.Uses[device.Address].Needs {
		switch {
		case need.Guest == "":
		case d.Guest != nil && need.Guest == d.Guest.Name && need.GuestPath == d.Guest.Path:
			own = append(own, need.Text)
		default:
			others = append(others, need.Text)
		}
	}
	if len(others) > 0 {
		d.refuse(CodeGuestDisk, device, it+" backs a disk that a guest needs to start", moveCard+fix, others...)
	}
	d.warnOfDisks(CodeGuestDisk, device, "the guest also has its disk from the host, and cannot start with both", fix, own)
}

func (d *draft) warnOfDisks(code hv.Code, device *pci.Device, reason, hint string, evidence []string) {
	if len(evidence) > 0 {
		d.warn(code, inventory.Describe(device)+": "+reason+"\n"+strings.Join(evidence, "\n"), hint)
	}
}
