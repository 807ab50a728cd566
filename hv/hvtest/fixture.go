package hvtest

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/pci"
)

// fixture knows its backend only through package hv.
type fixture struct {
	Setup
	hv.Toolstack
	t         *testing.T
	bus       *pci.Bus
	card      []*pci.Device
	functions []pci.Address
}

func newFixture(t *testing.T, s Setup) *fixture {
	bus, err := pci.Read(s.Host)
	require.NoError(t, err)
	device := bus.Device(s.Card)
	require.NotNil(t, device, "the host has no device at %s", s.Card)
	return &fixture{Setup: s, Toolstack: s.Toolstack, t: t, bus: bus, card: device.Card, functions: pci.Addresses(device.Card)}
}

func (f *fixture) cards() [][]*pci.Device { return [][]*pci.Device{f.card} }

func (f *fixture) guest() hv.Guest {
	guests, err := f.Guests(f.t.Context(), f.bus)
	require.NoError(f.t, err)
	i := slices.IndexFunc(guests, func(g hv.Guest) bool { return g.Name == f.Guest })
	require.GreaterOrEqual(f.t, i, 0)
	return guests[i]
}

func (f *fixture) binder() hv.Binder {
	binder, err := f.Stub.Survey(f.t.Context(), f.bus.Devices)
	require.NoError(f.t, err)
	return binder
}

func (f *fixture) state() map[string]string {
	state, err := f.Host.State()
	require.NoError(f.t, err)
	return state
}

func (f *fixture) config() string {
	text, err := f.Host.ReadFile(f.ConfigFile)
	require.NoError(f.t, err)
	return string(text)
}

func (f *fixture) setConfig(text string) {
	require.NoError(f.t, f.Host.WriteFile(f.ConfigFile, []byte(text)))
}

func (f *fixture) plan(steps []hv.Step, err error) []hv.Step {
	f.t.Helper()
	require.NoError(f.t, err)
	return steps
}

// try runs steps as the journal does, and returns those that it began.
func (f *fixture) try(steps []hv.Step) (begun []hv.Step, err error) {
	runners := f.Runners()
	maps.Copy(runners, f.Stub.Runners())
	for _, s := range steps {
		if s, err = runners[s.Kind].Rebase(f.t.Context(), s); err != nil {
			return begun, err
		} else if s.Idle() {
			continue
		}
		begun = append(begun, s)
		if err := runners[s.Kind].Run(f.t.Context(), s); err != nil {
			return begun, err
		}
	}
	return begun, nil
}

// apply runs steps, and checks that a second run finds nothing to do.
func (f *fixture) apply(steps []hv.Step, err error) []hv.Step {
	f.t.Helper()
	done := f.plan(f.try(f.plan(steps, err)))
	require.Empty(f.t, f.plan(f.try(steps)))
	return done
}

func (f *fixture) undo(done []hv.Step) {
	f.t.Helper()
	for _, s := range slices.Backward(done) {
		f.apply([]hv.Step{s.Inverse()}, nil)
	}
}

func requireCode(t *testing.T, want hv.Code, err error) {
	t.Helper()
	var e *hv.Error
	require.ErrorAs(t, err, &e)
	require.Equal(t, want, e.Code, e.Message)
	require.NotEmpty(t, e.Hint)
}
