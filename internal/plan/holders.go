package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pcipass/pcipass/internal/host/driver"
	"github.com/pcipass/pcipass/internal/host/usage"
	"github.com/pcipass/pcipass/internal/inventory"
	"github.com/pcipass/pcipass/internal/printable"
	"github.com/pcipass/pcipass/internal/subset"
	"github.com/pcipass/pcipass/pci"
)

// judgeHolders refuses a card that a host process uses, or that is stuck.
func (d *draft) judgeHolders(card []*pci.Device) {
	if d.stuck(card[0]) {
		d.refuse(CodeInUse, card[0], "its driver has still not answered an earlier write",
			"end what uses the card, or reboot; then run `pcipass recover`")
		return
	}
	// A guest's own QEMU has its group open, and is judged as that guest.
	inGuest := slices.ContainsFunc(slices.Concat(card, groupOf(card[0])), func(device *pci.Device) bool {
		return d.HeldBy(device.Address) != nil
	})
	holders := subset.Where(d.Usage.Holders, func(h usage.Holder) bool {
		return !h.Shared && !inGuest && slices.Contains(pci.Addresses(card), h.Device)
	})
	if len(holders) > 0 {
		d.refuse(CodeInUse, card[0], "it is in use", usage.Cures(holders), DescribeHolders(holders)...)
	}
	if d.request.Action != Release { // which unbinds only the stub
		d.checkKernelHolders(card, len(holders) > 0)
	}
}

// checkKernelHolders refuses a card that is held inside the kernel, unless that is by a module that
// the plan can unload. With usersKnown, the module's users have been reported, or are about to be stopped.
func (d *draft) checkKernelHolders(card []*pci.Device, usersKnown bool) {
	var mdevs []string
	var fix string
	for _, h := range subset.Where(d.Usage.Kernel, func(h driver.Holder) bool { return slices.Contains(pci.Addresses(card), h.Device) }) {
		others := h.Others(d.plan.Devices...)
		switch {
		case h.Kind == driver.HolderMdev:
			mdevs, fix = append(mdevs, h.String()), cmp.Or(fix, h.Fix())
		case len(others) > 0 && (d.part == nil || !d.request.Mode.takesNow()): // a batch may take the others too
			d.refuseShared(card[0], h, others)
		case h.Users > 0 && !usersKnown:
			h.GPUs = nil // they all leave
			d.refuse(CodeInUse, card[0], h.Name+" holds it, and cannot be unloaded since it is in use", h.Fix(), h.String())
		}
	}
	if len(mdevs) > 0 {
		d.refuse(CodeInUse, card[0], "it has mediated devices", fix, mdevs...)
	}
}

func (d *draft) refuseShared(device *pci.Device, h driver.Holder, others []pci.Address) {
	d.refuse(CodeInUse, device, fmt.Sprintf("%s holds it, and cannot be unloaded since it also serves %s", h.Name, inventory.ShortList(others)),
		h.Fix(), h.String())
}

// checkSharedModule refuses a batch whose requests take, between them, only some of a module's GPUs.
func (b *batch) checkSharedModule() {
	var leaving []pci.Address
	for _, s := range b.moves.take {
		if s.Unbinds {
			leaving = append(leaving, s.Devices...)
		}
	}
	d := b.partFor(nil, Request{})
	for _, h := range b.Usage.Kernel {
		if others := h.Others(leaving...); len(others) > 0 && slices.Contains(leaving, h.Device) {
			d.refuseShared(b.Bus.Device(h.Device), h, others)
		}
	}
	b.standing = append(b.standing, d.refusals...)
}

// DescribeHolders gives a sentence for each process and node.
func DescribeHolders(holders []usage.Holder) []string {
	var keys []string
	ways := map[string][]string{}
	for _, h := range holders {
		key, way := h.Process()+" has "+printable.Line(h.Path)+" ", "open"
		if h.Via == usage.ViaMap {
			way = "mapped"
		}
		if ways[key] == nil {
			keys = append(keys, key)
		}
		if !slices.Contains(ways[key], way) {
			ways[key] = append(ways[key], way)
		}
	}
	for i, key := range keys {
		keys[i] += strings.Join(ways[key], " and ")
	}
	return keys
}
