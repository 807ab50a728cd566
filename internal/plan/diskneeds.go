package plan

import (
	"strings"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/inventory"
	"github.com/pcipass/pcipass/pci"
)

// checkDiskNeeds refuses a function whose disks the host will need at its next boot, or another
// guest at its next start. it and moveCard begin the reason and the hint.
func (d *draft) checkDiskNeeds(device *pci.Device, it, moveCard string) {
	var required, optional, others, own []string
	for _, need := range d.Usage.Uses[device.Address].Needs {
		switch {
		case need.Guest == "" && need.Optional:
			optional = append(optional, need.Text)
		case need.Guest == "":
			required = append(required, need.Text)
		case d.Guest != nil && need.Guest == d.Guest.Name && need.GuestPath == d.Guest.Path:
			own = append(own, need.Text)
		default:
			others = append(others, need.Text)
		}
	}
	if len(required) > 0 {
		d.refuse(CodeBootDisk, device, it+" backs a disk that the host needs at boot",
			moveCard+"remove the disk's line from that file, or add the option noauto to it", required...)
	}
	if len(others) > 0 {
		d.refuse(CodeGuestDisk, device, it+" backs a disk that a guest needs to start",
			moveCard+"remove the disk from that guest's config", others...)
	}
	warn := func(code hv.Code, reason, hint string, evidence []string) {
		if len(evidence) > 0 {
			d.warn(code, inventory.Describe(device)+": "+reason+"\n"+strings.Join(evidence, "\n"), hint)
		}
	}
	warn(CodeBootDisk, "the host boots without its disk, but will use it again whenever it has it",
		"remove the disk's line from that file, or add the option noauto to it", optional)
	warn(CodeGuestDisk, "the guest also has its disk from the host, and cannot start with both",
		"remove the disk from the guest's config", own)
}
