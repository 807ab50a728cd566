package kvm_test

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/host/driver"
	"github.com/pcipass/pcipass/internal/sim"
	"github.com/pcipass/pcipass/internal/sim/simtest"
	"github.com/pcipass/pcipass/kvm"
	"github.com/pcipass/pcipass/pci"
)

var onVFIO = hv.Binding{Driver: "vfio-pci", Override: "vfio-pci"}

func TestTakeBindsEachFunctionButNoBridgeAndIsUndone(t *testing.T) {
	f := desktop(t)
	_, err := f.host.Run(t.Context(), "modprobe", "-r", "vfio-pci") // the sample hosts boot with it loaded
	require.NoError(t, err)
	before := f.state()
	done := f.apply(f.binder().Take(append([]*pci.Device{f.card[0].Parent}, f.card...), none))
	assert.Equal(t, []string{"load the module", "nvidia → vfio-pci", "snd_hda_intel → vfio-pci"}, summaries(done))
	assert.True(t, done[1].Unbinds && done[1].Volatile)
	assert.Equal(t, onVFIO, f.binder().Binding(audio))
	assert.Empty(t, f.apply(f.binder().Take(f.card, none)))
	f.undo(done)
	assert.Equal(t, before, f.state())
}

func TestReturnRestoresTheFormerBinding(t *testing.T) {
	for _, former := range []hv.Binding{
		{Driver: "nvidia"}, {Driver: "nvidia", Override: "nvidia"}, {Driver: "nvidia", Override: "none"},
		{}, {Override: "none"}, {Driver: "vfio-pci"},
	} {
		f := desktop(t)
		f.apply(f.binder().Take(f.card, none))
		was := map[pci.Address]hv.Binding{gpu: former}
		done := f.apply(f.binder().Return(f.card, was))
		assert.Equal(t, former, f.binder().Binding(gpu))
		assert.Equal(t, hv.Binding{Driver: "snd_hda_intel"}, f.binder().Binding(audio), "without a record, the kernel chooses")
		assert.Equal(t, "vfio-pci → the host's driver, if it has one", done[1].Summary)
		assert.Empty(t, f.apply(f.binder().Return(f.card, was)))
		f.undo(done)
		assert.Equal(t, onVFIO, f.binder().Binding(gpu))
		assert.Equal(t, onVFIO, f.binder().Binding(audio))
	}
}

func TestAStepThatStopsAtAnyWriteIsUndoneOrFinished(t *testing.T) {
	for _, finish := range []bool{false, true} {
		for failAt := range 3 {
			f := desktop(t)
			before := f.state()
			steps, err := f.binder().Take(f.card[:1], none)
			require.NoError(t, err)
			writes, injected := 0, errors.New("injected")
			f.host.Fault = func(string) error {
				if writes++; writes == failAt+1 {
					return injected
				}
				return nil
			}
			half, err := f.try(t.Context(), steps[0])
			require.ErrorIs(t, err, injected)
			if finish {
				f.apply(steps, nil)
				assert.Equal(t, onVFIO, f.binder().Binding(gpu))
			}
			f.undo([]hv.Step{half})
			assert.Equal(t, before, f.state())
		}
	}
}

// claimsByID is a host whose vfio-pci has the card in its ids= option.
type claimsByID struct{ *sim.Host }

func (h claimsByID) WriteAttr(ctx context.Context, a pci.Address, name, value string) error {
	if name != "/sys/bus/pci/drivers_probe" {
		return h.Host.WriteAttr(ctx, a, name, value)
	}
	return errors.Join(driver.Override(ctx, h.Host, a, "vfio-pci"), driver.Bind(ctx, h.Host, a, "vfio-pci"), driver.Override(ctx, h.Host, a, ""))
}

func TestReturnFailsWhenVFIOTakesTheCardAgain(t *testing.T) {
	f := desktop(t)
	f.apply(f.binder().Take(f.card, none))
	steps, err := f.binder().Return(f.card, nil)
	require.NoError(t, err)
	f.stub = kvm.Backend(claimsByID{f.host}, "", f.host.Libvirt).Stub
	_, err = f.try(t.Context(), steps[0])
	requireCode(t, hv.CodeConflict, "vfio-pci took 0000:01:00.0 again", err)
}

func TestVariantDriversHoldCardsToo(t *testing.T) {
	stub := desktop(t).stub
	for name, want := range map[string]bool{"vfio-pci": true, "mlx5_vfio_pci": true, "xe-vfio-pci": true, "pci-stub": false, "": false} {
		assert.Equal(t, want, stub.Holds(name), name)
	}
}

func TestOptionsOfTheOtherHypervisorAreBadUsage(t *testing.T) {
	f := desktop(t)
	for text, o := range map[string]hv.Options{
		"--permissive": {Permissive: true}, "--quirk": {Quirks: []hv.Quirk{{Size: 1}}},
		"not an absolute path": {ROM: "card.rom"}, "cannot store": {ROM: "/a\x1b.rom"},
	} {
		_, err := f.binder().Take(f.card, o)
		requireCode(t, hv.CodeUsage, text, err)
		_, err = f.Add(f.guest("win11"), f.cards(), o)
		requireCode(t, hv.CodeUsage, text, err)
	}
}

func TestTheIOMMUIsJudgedByItsGroupsAndTheCureFitsTheHost(t *testing.T) {
	platform, err := desktop(t).stub.Platform(t.Context())
	require.NoError(t, err)
	assert.Equal(t, hv.IOMMUOn, platform.IOMMU)
	assert.Regexp(t, `^Linux \d`, platform.Version)

	h := simtest.New(t, sim.Spec{Name: "desktop", IOMMUOff: true})
	const dmar = "/sys/firmware/acpi/tables/DMAR"
	put(t, h, "/sys/kernel/iommu_groups/0/name", "vfio-noiommu\n")
	for _, c := range []struct {
		cpu, cmdline string
		dmar         bool
		want         string
	}{
		{"GenuineIntel", "iommu=pt", false, "^turn on VT-d.*add intel_iommu=on"},
		{"GenuineIntel", "intel_iommu=on,igfx_off", false, "already has intel_iommu=on"},
		{"GenuineIntel", "intel_iommu=off", true, "^replace intel_iommu=off"},
		{"AuthenticAMD", "quiet", true, "^add intel_iommu=on"},
		{"AuthenticAMD", "amd_iommu=on", false, "AMD-Vi.*needs no option"},
		{"AuthenticAMD", "amd_iommu=off", false, "^remove amd_iommu=off"},
		{"", "", false, "SMMU"},
	} {
		put(t, h, "/proc/cpuinfo", "vendor_id\t: "+c.cpu+"\n")
		put(t, h, "/proc/cmdline", c.cmdline+"\n")
		if put(t, h, dmar, ""); !c.dmar {
			require.NoError(t, os.Remove(h.Locate(dmar)))
		}
		platform, err := kvm.Backend(h, "", h.Libvirt).Stub.Platform(t.Context())
		require.NoError(t, err)
		assert.Equal(t, hv.IOMMUOff, platform.IOMMU)
		assert.Regexp(t, c.want, platform.IOMMUCure)
	}
}
