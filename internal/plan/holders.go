package plan

import (
	"slices"

	"github.com/pcipass/pcipass/internal/safety"
	"github.com/pcipass/pcipass/pci"
)

// checkHolders refuses a card that a process or the kernel holds, or that is stuck.
func (d *draft) checkHolders(card []*pci.Device) {
	processes := d.checks().Holders(card)
	d.add(processes)
	if d.request.Action != Release && !d.stuck(card[0]) { // a release unbinds only the stub
		d.checkKernelHolders(card, len(processes.Refusals) > 0)
	}
}

func (d *draft) checkKernelHolders(card []*pci.Device, usersKnown bool) {
	leaving := d.plan.Devices
	if d.part != nil && d.request.Mode.takesNow() {
		leaving = pci.Addresses(d.Bus.Devices) // a batch may take a module's other GPUs too, and checks that at its end
	}
	d.add(d.checks().KernelHolders(card, leaving, usersKnown))
}

// checkSharedModule refuses a batch whose requests take, between them, only some of a module's GPUs.
func (b *batch) checkSharedModule() {
	var leaving []pci.Address
	for _, s := range b.moves.take {
		if s.Unbinds {
			leaving = append(leaving, s.Devices...)
		}
	}
	for _, h := range b.Usage.Kernel {
		if others := h.Others(leaving...); len(others) > 0 && slices.Contains(leaving, h.Device) {
			b.standing = append(b.standing, safety.SharedModule(b.Bus.Device(h.Device), h, others).Refusals...)
		}
	}
}
