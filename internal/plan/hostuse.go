package plan

import (
	"slices"

	"github.com/pcipass/pcipass/internal/host/usage"
	"github.com/pcipass/pcipass/internal/inventory"
	"github.com/pcipass/pcipass/internal/subset"
	"github.com/pcipass/pcipass/pci"
)

func (d *draft) judgeHostUse(device *pci.Device, named []*pci.Device) {
	it, moveCard := "it", ""
	if !slices.Contains(named, device) {
		it, moveCard = "it would go along, and", "move the card to a slot with a group of its own, or "
	}
	var disks, links []string
	use := d.Usage.Uses[device.Address]
	for _, disk := range use.Disks {
		disks = append(disks, disk.Busy...)
	}
	for _, link := range use.Interfaces {
		links = append(links, link.Busy...)
		if link.CarriesRoot {
			disks = append(disks, link.Name+" carries the root file system")
		}
	}
	if len(disks) > 0 {
		d.refuse(CodeHostDisk, device, it+" backs a disk that the host uses", moveCard+"unmount and close what is on it", disks...)
	}
	d.checkBootDisks(device, it, moveCard)
	d.checkGuestDisks(device, it, moveCard)
	if len(links) > 0 {
		d.refuse(CodeHostNetwork, device, it+" carries a network that the host uses, perhaps this very session",
			moveCard+"take the interface out of use", links...)
	}
	if device.BootDisplay {
		d.refuse(CodeBootDisplay, device, it+" is the host's boot display, so the console would go dark",
			"make another GPU the primary one in the firmware")
	}
}

func (d *draft) judgeKeyboards(leaving []*pci.Device) {
	var first *pci.Device
	var keyboards []string
	for _, device := range leaving {
		if keyboards = append(keyboards, d.Usage.Uses[device.Address].Keyboards...); first == nil && len(keyboards) > 0 {
			first = device
		}
	}
	if first != nil && len(keyboards) >= d.Usage.Keyboards {
		d.refuse(CodeHostInput, first, "it carries the host's last keyboard", "plug a keyboard into another controller", keyboards...)
	}
}

// Lifelines lists the disks and networks that the host would lose with a function, as refusals that nothing allows.
func Lifelines(survey *usage.Survey, device *pci.Device) []Refusal {
	d := &draft{Facts: &Facts{Inventory: &inventory.Inventory{}, Usage: survey}, plan: &Plan{}}
	d.judgeHostUse(device, []*pci.Device{device})
	refusals := subset.Where(d.refusals, func(r Refusal) bool { return r.Code == CodeHostDisk || r.Code == CodeHostNetwork })
	for i := range refusals {
		refusals[i].Allowable, refusals[i].Hint = false, "take it out of use, or reboot; then run `pcipass recover`"
	}
	return refusals
}
