package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/journal"
	"github.com/pcipass/pcipass/internal/plan"
)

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
