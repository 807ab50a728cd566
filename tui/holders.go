package tui

import (
	"slices"

	"github.com/pcipass/pcipass/internal/host/driver"
	"github.com/pcipass/pcipass/internal/host/usage"
	"github.com/pcipass/pcipass/internal/inventory"
	"github.com/pcipass/pcipass/internal/machine"
	"github.com/pcipass/pcipass/internal/plan"
	"github.com/pcipass/pcipass/pci"
)

func init() { sections.add(15, holdersSection) }

// holders are the processes that have any card open or mapped, and what holds one inside the kernel.
type holders struct {
	all    []usage.Holder
	kernel []driver.Holder
	// incomplete, when set, says why there may be more.
	incomplete *inventory.Notice
}

func readHolders(host *machine.Machine, s *snapshot) (h holders) {
	if s.listed() {
		return h
	}
	h.kernel = s.survey.Kernel
	// The survey tells whether another pass over the processes can find anything.
	if len(s.survey.Holders) > 0 || s.survey.Incomplete {
		h.all, h.incomplete = host.Who(s.Inventory, s.Bus.Devices)
	}
	return h
}

func holdersSection(s *snapshot, d *pci.Device, width int) []line {
	var processes [][]usage.Holder
	for _, h := range s.holders.all {
		if !slices.ContainsFunc(d.Card, func(function *pci.Device) bool { return function.Address == h.Device }) {
			continue
		}
		if last := len(processes) - 1; last >= 0 && processes[last][0].PID == h.PID {
			processes[last] = append(processes[last], h)
		} else {
			processes = append(processes, []usage.Holder{h})
		}
	}
	var lines []line
	for _, held := range processes {
		lines = append(lines, drawProcess(held, width)...)
	}
	for _, h := range s.holders.kernel {
		if slices.Contains(pci.Addresses(d.Card), h.Device) {
			lines = slices.Concat(lines, hang(gap(2), plain, h.String(), width), hang(accent.of("  → "), plain, h.Fix(), width))
		}
	}
	if n := s.holders.incomplete; n != nil && len(s.profiles[d.Address].Use.Nodes) > 0 {
		lines = append(lines, warnings([]inventory.Notice{*n}, width)...)
	}
	if len(lines) == 0 {
		return nil
	}
	return append([]line{strong.of("Holders")}, lines...)
}

func drawProcess(held []usage.Holder, width int) []line {
	var lines []line
	for _, sentence := range plan.DescribeHolders(held) {
		lines = append(lines, hang(gap(2), plain, sentence, width)...)
	}
	if i := slices.IndexFunc(held, func(h usage.Holder) bool { return !h.Shared }); i >= 0 {
		return append(lines, hang(accent.of("  → "), plain, held[i].Cure(), width)...)
	}
	return append(lines, hang(gap(4), faint, "All cards share that, so it does not keep this one with the host.", width)...)
}
