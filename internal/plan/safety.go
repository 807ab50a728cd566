package plan

import (
	"fmt"
	"slices"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/host/usage"
	"github.com/pcipass/pcipass/internal/inventory"
	"github.com/pcipass/pcipass/internal/printable"
	"github.com/pcipass/pcipass/internal/subset"
	"github.com/pcipass/pcipass/pci"
)

// Obstacles lists what would stand in the way of taking a function's card from
// the host. The survey must cover the card and its group.
func Obstacles(inv *inventory.Inventory, survey *usage.Survey, device *pci.Device) []Refusal {
	d := &draft{Facts: &Facts{Inventory: inv, Usage: survey}, request: Request{Action: Reserve}, plan: &Plan{}}
	along := d.along(device.Card)
	d.judgeIOMMU()
	d.judgeTaking(device.Card, along)
	d.judgeFabric(slices.Concat(device.Card, along))
	return refused("", d.refusals).Refusals
}

// has reports whether a guest lists or holds a function.
func has(g *hv.Guest, a pci.Address) bool {
	return g != nil && (slices.Contains(g.Stored, a) || slices.Contains(g.Live, a))
}

// along lists the functions that must go with the named ones, since they share a group.
func (d *draft) along(named []*pci.Device) []*pci.Device {
	all := spread(named, func(device *pci.Device) []*pci.Device {
		if device.Class.Bridge() {
			return nil
		}
		if !d.request.Only {
			return slices.Concat(device.Card, groupOf(device))
		}
		// A group is whole as long as neither the host nor another guest uses the rest.
		return subset.Where(groupOf(device), func(member *pci.Device) bool {
			others := subset.Where(d.Owners(member.Address), func(g *hv.Guest) bool { return g != d.Guest })
			return member.Driver != "" && !d.Reserved(member) || len(others) > 0
		})
	})
	return subset.Where(all, func(device *pci.Device) bool { return !slices.Contains(named, device) })
}

// arrived reports whether a function is already where the request wants it.
func (d *draft) arrived(device *pci.Device) bool {
	if d.Guest == nil {
		return d.Reserved(device)
	}
	return has(d.Guest, device.Address)
}

func (d *draft) judgeIOMMU() {
	if d.Platform.IOMMU == hv.IOMMUOff {
		d.refuse(CodeNoIOMMU, nil, "no IOMMU protects this host, so a guest's card could write to all of its memory",
			d.Platform.IOMMUCure+"; `pcipass doctor --fix` sets the boot arguments, or says that only the reboot is missing")
	}
}

// judgeTaking notes what speaks against taking functions. Nothing speaks against what is already so.
func (d *draft) judgeTaking(named, along []*pci.Device) {
	all := sorted(slices.Concat(named, along))
	leaving := subset.Where(all, func(device *pci.Device) bool { return !d.Reserved(device) && !d.settled(device) })
	for _, device := range leaving {
		d.judgeKind(device)
		d.judgeHostUse(device, named)
	}
	// Where the host loses nothing new, a guest still may: with a lent card that moves, or an NVMe disk on the stub.
	for _, device := range all {
		if d.Guest != nil && !d.arrived(device) && !slices.Contains(leaving, device) {
			d.checkGuestDisks(device, "it", "")
		}
	}
	d.judgeKeyboards(leaving)
	d.judgeGroups(named, subset.Where(along, func(device *pci.Device) bool { return !d.arrived(device) && !d.settled(device) }))
	for _, card := range cards(all) {
		if slices.ContainsFunc(card, func(device *pci.Device) bool { return !d.settled(device) }) {
			d.judgeHolders(card)
		}
		if d.Guest != nil {
			d.judgeOwners(card)
		}
	}
}

func (d *draft) judgeKind(device *pci.Device) {
	const lastRealDomain = 0xffff
	switch {
	case device.Class.Bridge():
		d.refuse(CodeBridge, device, "it is a bridge, a part of the bus that no guest can have",
			"name a device behind it; `pcipass groups` shows them")
	case device.Address.Domain > lastRealDomain:
		d.refuse(CodeBridge, device, "it lies behind an Intel VMD controller, which the IOMMU cannot tell it from",
			"turn VMD off in the firmware")
	case len(device.VFs) > 0:
		d.refuse(CodeVFsEnabled, device, fmt.Sprintf("it has %d virtual functions turned on", len(device.VFs)),
			fmt.Sprintf("assign one of those, such as %s, or run `pcipass vfs %s 0`", device.VFs[0].Address, device.Address.Short()))
	}
	if device.Group == nil || device.Group.Estimated || device.Class.Bridge() {
		return
	}
	for _, member := range device.Group.Devices {
		if member.Class.Bridge() && member.Class != pci.ClassPCIBridge && member.Driver != "" && member.Driver != "pci-stub" {
			d.refuse(CodeBridge, member, fmt.Sprintf("it is a bridge in group %d, and its driver %s keeps that group with the host",
				member.Group.ID, member.Driver), "use a card in a slot of its own")
		}
	}
}

func (d *draft) judgeGroups(named, along []*pci.Device) {
	var seen []*pci.Group
	for _, device := range named {
		group := device.Group
		if slices.Contains(seen, group) {
			continue
		}
		var others []string
		for _, other := range subset.Where(along, func(other *pci.Device) bool { return other.Group == group }) {
			others = append(others, inventory.Describe(other))
		}
		if seen = append(seen, group); len(others) == 0 {
			continue
		}
		name, hint := fmt.Sprintf("IOMMU group %d", group.ID), "move the card to a slot that is wired to the processor"
		if group.Estimated {
			name = "estimated " + name
		}
		if d.request.Only {
			hint = "leave out --only, or reserve the others first"
		}
		d.refuse(CodeGroupShared, device, name+" holds other devices, which would go along", hint, others...)
	}
}

// judgeOwners refuses a card that another guest has.
func (d *draft) judgeOwners(card []*pci.Device) {
	moving := d.request.Action == Move
	for _, device := range card {
		if d.arrived(device) && !moving && !d.request.Live {
			continue
		}
		if g := d.HeldBy(device.Address); g != nil && g != d.Guest && (!moving || !d.request.Live) {
			d.refuseRunning(card[0], g)
		}
		others := subset.Where(slices.Concat(d.ListedBy(device.Address), d.unreadableOwners(device.Address)), func(g *hv.Guest) bool { return g != d.Guest })
		if len(others) > 0 && !moving && !d.arrived(device) {
			d.refuse(CodeAssignedElsewhere, card[0], "it is assigned to "+guestNames(others),
				"use `"+printable.Command("pcipass", "move", card[0].Address.Short(), "--to", d.request.Guest)+"`")
		}
	}
}

func (d *draft) refuseRunning(device *pci.Device, g *hv.Guest) {
	hint := fmt.Sprintf("shut %s down, or add --live to unplug the card from it", g.Name)
	if d.request.Action == Assign {
		hint = fmt.Sprintf("shut %s down, or use `pcipass move --live`", g.Name)
	}
	d.refuse(CodeInUse, device, fmt.Sprintf("it is in use by %s, which is %s", g.Name, g.State), hint)
}

func (d *draft) judgeManager(g *hv.Guest) {
	if g.Manager != "" {
		d.refuse(CodeManagedElsewhere, nil, fmt.Sprintf("%s owns %s, and would overwrite the edit", g.Manager, g.Name),
			fmt.Sprintf("hold the card with `pcipass reserve`, and give it to the guest in %s", g.Manager))
	}
}

// judgeFabric refuses to split the GPUs that NVSwitches join. Sysfs does not
// show boards, so all of a host's NVIDIA 3D controllers count as one.
func (d *draft) judgeFabric(taken []*pci.Device) {
	nvidia := func(class pci.Class) []*pci.Device {
		return subset.Where(d.Bus.Devices, func(device *pci.Device) bool { return device.Model.Vendor == pci.NVIDIA && device.Class == class })
	}
	switches, gpus := nvidia(pci.ClassOtherBridge), nvidia(pci.Class3D)
	coming := subset.Where(gpus, func(gpu *pci.Device) bool { return slices.Contains(taken, gpu) && !d.arrived(gpu) && !d.settled(gpu) })
	if len(switches) == 0 || len(coming) == 0 {
		return
	}
	staying := func(device *pci.Device) bool {
		return !slices.Contains(taken, device) && !d.arrived(device) && !d.settled(device)
	}
	if left := subset.Where(gpus, staying); len(left) > 0 {
		d.refuse(CodeNVLinkFabric, coming[0],
			fmt.Sprintf("only %d of the %d GPUs on the NVSwitch board would go, so NVLink needs Fabric Manager's shared mode",
				len(gpus)-len(left), len(gpus)), "take all of the GPUs and their NVSwitches")
	} else if left := subset.Where(switches, staying); len(left) > 0 {
		d.warn(CodeNVLinkFabric, "the NVSwitches stay behind, so the GPUs will have no NVLink",
			"also name "+inventory.ShortList(pci.Addresses(left)))
	}
}
