package cli

import (
	"context"

	"github.com/pcipass/pcipass/internal/inventory"
	"github.com/pcipass/pcipass/internal/machine"
)

// look reads the host for a command that changes nothing, and tells what could not be seen.
func (a *app) look(ctx context.Context, use func(*machine.Machine, *inventory.Inventory) error) error {
	m, err := a.open(readTimeout)
	if err != nil {
		return err
	}
	defer m.Close()
	hush := a.remind(forTheHost)
	inv, err := m.Inventory(ctx)
	if hush(); err != nil {
		return err
	}
	defer a.warn(inv.Notices)
	return use(m, inv)
}
