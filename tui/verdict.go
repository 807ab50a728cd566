package tui

import (
	"slices"
	"strings"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/host/driver"
	"github.com/pcipass/pcipass/internal/host/usage"
	"github.com/pcipass/pcipass/internal/plan"
	"github.com/pcipass/pcipass/pci"
)

// verdict says in a few words whether a card can go to a guest. It only words
// what the inventory and the planner have found.
type verdict struct {
	tone  tone
	words string
}

func (v verdict) sign() string {
	return map[tone]string{good: "✓", caution: "!", bad: "✗", taken: "●", faint: "·"}[v.tone]
}

func (v verdict) line() line { return v.tone.of(v.sign() + " " + v.words) }

func (s *snapshot) verdict(d *pci.Device) verdict {
	obstacles := s.profiles[d.Address].Obstacles
	switch holder, listers := s.HeldBy(d.Address), s.ListedBy(d.Address); {
	case slices.Contains(s.Stuck, d.Address):
		return verdict{bad, "stuck: its driver does not answer"}
	case holder != nil:
		return verdict{taken, "in use by " + holder.Name}
	case len(listers) > 0:
		return verdict{taken, "assigned to " + names(listers)}
	case d.Class.Bridge():
		return verdict{faint, "a bridge, stays with the host"}
	case len(obstacles) > 0:
		// One that cannot be overridden matters more than any that can.
		worst := obstacles[max(slices.IndexFunc(obstacles, func(r plan.Refusal) bool { return !r.Allowable }), 0)]
		return verdict{severity(worst), s.obstacleWords(d, worst)}
	case s.listed() && d.Group == nil:
		return verdict{faint, "unknown: the listing does not show its group"}
	case s.listed():
		return verdict{faint, "no other card in its group; the listing tells no more"}
	case s.Reserved(d):
		return verdict{good, "ready, reserved for guests"}
	}
	return verdict{good, "ready"}
}

func severity(r plan.Refusal) tone {
	if r.Allowable {
		return caution
	}
	return bad
}

var hostNeeds = map[hv.Code]string{
	plan.CodeHostDisk: "disk", plan.CodeHostNetwork: "network", plan.CodeHostInput: "keyboard", plan.CodeBootDisplay: "boot display",
	plan.CodeBootDisk: "disk at boot",
}

func (s *snapshot) obstacleWords(d *pci.Device, r plan.Refusal) string {
	if need, ok := hostNeeds[r.Code]; ok {
		if r.Device != nil && !slices.Contains(pci.Addresses(d.Card), *r.Device) {
			return "shared with the host's " + need
		}
		return "host needs it: " + need
	}
	switch r.Code {
	case plan.CodeNoIOMMU:
		return "no IOMMU"
	case plan.CodeGuestDisk:
		if !slices.Contains(pci.Addresses(d.Card), *r.Device) {
			return "shared with a guest's disk"
		}
		return "a guest needs its disk"
	case plan.CodeGroupShared:
		return "shared with " + strings.Join(neighbours(d), ", ")
	case plan.CodeInUse:
		i := slices.IndexFunc(s.survey.Holders, func(h usage.Holder) bool {
			return !h.Shared && r.Device != nil && h.Device.SameSlot(*r.Device)
		})
		if i >= 0 {
			return "in use by " + s.survey.Holders[i].Command
		}
		if i = slices.IndexFunc(s.survey.Kernel, func(h driver.Holder) bool { return r.Device != nil && h.Device.SameSlot(*r.Device) }); i >= 0 {
			return "in use by " + s.survey.Kernel[i].Name
		}
		return "in use"
	case plan.CodeNVLinkFabric:
		return "goes with its NVLink peers"
	case plan.CodeVFsEnabled:
		return "has virtual functions on"
	}
	return "held back: " + string(r.Code)
}

// neighbours names the other cards' functions that would go along with d.
func neighbours(d *pci.Device) []string {
	var others []string
	for _, function := range d.Card {
		if function.Group == nil {
			continue
		}
		for _, member := range function.Group.Devices {
			if name := member.Address.Short(); !member.Class.Bridge() && !slices.Contains(d.Card, member) && !slices.Contains(others, name) {
				others = append(others, name)
			}
		}
	}
	return others
}

func names(guests []*hv.Guest) string {
	var all []string
	for _, g := range guests {
		all = append(all, g.Name)
	}
	return strings.Join(all, ", ")
}
