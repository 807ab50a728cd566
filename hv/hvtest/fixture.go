package hv_test

import (
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/sim"
	"github.com/pcipass/pcipass/internal/sim/simtest"
	"github.com/pcipass/pcipass/kvm"
	"github.com/pcipass/pcipass/pci"
	"github.com/pcipass/pcipass/xen"
)

// setup is a simulated host with a guest, and a card that the guest can take live.
type setup struct {
	spec                sim.Spec
	guestName, file, at string
	// text is the guest's config, where the sample host does not have it.
	text string
}

var setups = map[string]setup{
	"KVM":           {spec: sim.Spec{Name: "desktop"}, guestName: "win11", file: "/etc/libvirt/qemu/win11.xml", at: "01:00.0"},
	"Xen with xl":   {spec: sim.Spec{Name: "dom0"}, guestName: "vm02", file: "/etc/xen/vm02.cfg", at: "01:00.0"},
	"Xen with xend": {spec: sim.Spec{Name: "optiplex"}, guestName: "vm01", file: "/etc/xen/vm01.cfg", at: "01:00.0"},
	"Xen with libvirt": {
		spec: sim.Spec{Name: "c4130", Hypervisor: hv.Xen}, guestName: "virt", file: "/etc/libvirt/libxl/virt.xml", at: "04:00.0",
		text: "<domain type='xen'>\n  <name>virt</name>\n  <memory>1024</memory>\n  <os><type>hvm</type></os>\n" +
			"  <features><xen><passthrough state='on'/></xen></features>\n  <devices>\n  </devices>\n</domain>\n",
	},
}

// fixture knows its backend only through package hv.
type fixture struct {
	setup
	hv.Toolstack
	t         *testing.T
	host      *sim.Host
	stub      hv.Stub
	bus       *pci.Bus
	card      []*pci.Device
	functions []pci.Address
}

func eachBackend(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	for name, s := range setups {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := &fixture{setup: s, t: t, host: simtest.New(t, s.spec)}
			backend := kvm.Backend(f.host, "", f.host.Libvirt)
			if hv.Detect(f.host) == hv.Xen {
				backend = xen.Backend(f.host)
			}
			if s.text != "" {
				require.NoError(t, f.host.WriteFile(s.file, []byte(s.text)))
				backend = xen.Backend(f.host, kvm.Libvirt(f.host, "xen:///system", f.host.Libvirt))
			}
			f.stub, f.Toolstack = backend.Stub, backend.Toolstacks[len(backend.Toolstacks)-1]
			var err error
			f.bus, err = pci.Read(f.host)
			require.NoError(t, err)
			f.card = f.bus.Device(pci.MustParseAddress(s.at)).Card
			f.functions = pci.Addresses(f.card)
			test(t, f)
		})
	}
}

func (f *fixture) cards() [][]*pci.Device { return [][]*pci.Device{f.card} }

func (f *fixture) guest() hv.Guest {
	guests, err := f.Guests(f.t.Context(), f.bus)
	require.NoError(f.t, err)
	i := slices.IndexFunc(guests, func(g hv.Guest) bool { return g.Name == f.guestName })
	require.GreaterOrEqual(f.t, i, 0)
	return guests[i]
}

func (f *fixture) binder() hv.Binder {
	binder, err := f.stub.Survey(f.t.Context(), f.bus.Devices)
	require.NoError(f.t, err)
	return binder
}

func (f *fixture) state() map[string]string {
	state, err := f.host.State()
	require.NoError(f.t, err)
	return state
}

func (f *fixture) config() string {
	text, err := f.host.ReadFile(f.file)
	require.NoError(f.t, err)
	return string(text)
}

func (f *fixture) setConfig(text string) {
	require.NoError(f.t, os.WriteFile(f.host.Locate(f.file), []byte(text), 0o644))
}

func (f *fixture) plan(steps []hv.Step, err error) []hv.Step {
	f.t.Helper()
	require.NoError(f.t, err)
	return steps
}

// try runs steps as the journal does, and returns those that it began.
func (f *fixture) try(steps []hv.Step) (begun []hv.Step, err error) {
	runners := f.Runners()
	maps.Copy(runners, f.stub.Runners())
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
