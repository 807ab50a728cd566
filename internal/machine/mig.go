package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/inventory"
	"github.com/pcipass/pcipass/internal/journal"
	"github.com/pcipass/pcipass/internal/nvidia"
	"github.com/pcipass/pcipass/internal/plan"
	"github.com/pcipass/pcipass/pci"
)

// Partitioned is a card on NVIDIA's driver, and its MIG state.
type Partitioned struct {
	*pci.Device
	nvidia.MIG
	Clients nvidia.Clients
}

// MIG asks nvidia-smi about the cards that the selectors mean or, with none, about all. It wakes them.
func (m *Machine) MIG(ctx context.Context, inv *inventory.Inventory, selectors ...pci.Selector) ([]Partitioned, error) {
	if inv.Source.Kind != "" {
		return nil, &hv.Error{Code: hv.CodeUsage, Message: fmt.Sprintf("a %s does not tell of MIG", inv.Source.Kind), Hint: "run this on the host itself"}
	}
	var named []*pci.Device
	for _, s := range selectors {
		found, err := plan.MIGCards(inv, s)
		if err != nil {
			return nil, err
		}
		named = append(named, found...)
	}
	driven := slices.DeleteFunc(slices.Clone(inv.Bus.Devices), func(d *pci.Device) bool { return !nvidia.Drives(d) })
	if len(driven) == 0 {
		return nil, nil
	}
	if m.Changing() {
		return nil, &plan.Refused{Refusals: []plan.Refusal{{
			Code: plan.CodeLocked, Message: "a change is under way, and nvidia-smi could make it hang", Hint: "try again when it has finished",
		}}}
	}
	ctx, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	state, err := plan.AskMIG(ctx, m.Host, inv, named)
	if err != nil {
		return nil, err
	}
	holders, _ := m.Who(inv, driven)
	var cards []Partitioned
	for _, d := range driven {
		if mig, seen := state[d.Address]; seen {
			cards = append(cards, Partitioned{d, mig, nvidia.ClientsOf(holders, d.Address)})
		}
	}
	return cards, nil
}

// Partition is the Change that sets MIG. A layout needs no root: the driver
// lets whoever has its mig-config capability make and destroy instances.
func (m *Machine) Partition(r plan.Partition) Change {
	asUser := r.Layout != nil && m.ReadOnly == nil && !m.Host.Privileged()
	change := planned{m, func(ctx context.Context) (*plan.Plan, error) {
		inv, err := m.Inventory(ctx)
		if err != nil {
			return nil, err
		}
		facts, err := plan.GatherMIG(ctx, m.Host, inv, r)
		if err != nil {
			return nil, err
		}
		p, err := plan.MakeMIG(facts, r)
		if err == nil && asUser && len(p.Steps) > 0 {
			p.Notes = []string{"Without root no journal is kept, so `pcipass undo` cannot take this back."}
		}
		return p, err
	}}
	if asUser {
		return unjournaled{change}
	}
	return change
}

// CanApply returns why this process may not apply a change.
func (m *Machine) CanApply(c Change) error {
	if _, ok := c.(unjournaled); ok {
		return nil
	}
	return m.CanChange()
}

// unjournaled is a change of instances by a user, who can neither take the lock nor write the journal.
type unjournaled struct{ planned }

func (u unjournaled) Apply(ctx context.Context, previewed *plan.Plan, o Observer) (*Result, error) {
	result, err := u.run(ctx, previewed, o, runOptions{unrecorded: true, before: func(p *plan.Plan) error {
		if i := slices.IndexFunc(p.Steps, func(s hv.Step) bool { return !s.Volatile }); i >= 0 {
			return &hv.Error{
				Code: CodeNotRoot, Message: fmt.Sprintf("only root may %s for %s", p.Steps[i].Summary, p.Steps[i].Target),
				Hint: "have `pcipass mig enable " + p.Steps[i].Target + "` run first, for instance in the job's prolog",
			}
		}
		return nil
	}})
	if failure, ok := errors.AsType[*journal.Failure](err); ok && len(failure.Left) > 0 {
		failure.Left = append(failure.Left, errors.New("without a journal, only another `pcipass mig set` can fix the layout"))
	}
	return result, err
}
