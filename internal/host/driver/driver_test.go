package driver_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pcipass/pcipass/internal/host/driver"
	"github.com/pcipass/pcipass/internal/sim"
	"github.com/pcipass/pcipass/internal/sim/simtest"
	"github.com/pcipass/pcipass/pci"
)

var gpu, audio = pci.Address{Bus: 1}, pci.Address{Bus: 1, Function: 1}

func desktop(t *testing.T, files map[string]string) *sim.Host {
	h := simtest.New(t, sim.Spec{Name: "desktop"})
	for name, text := range files {
		require.NoError(t, h.WriteFile(name, []byte(text+"\n")))
	}
	return h
}

func TestModesetGPUsGoesByTheParameterAndTheVersion(t *testing.T) {
	const open = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  "
	for _, c := range []struct {
		modeset, version string
		holds            bool
	}{
		{"Y", "", true},
		{"N", "", false},
		{"Y", open + "570.211.01  Release Build", true},
		{"Y", open + "580.95.05  Release Build", true},
		{"Y", open + "580.105.08  Release Build", false},
		{"Y", open + "590.44.01  Release Build", false},
		{"Y", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  590.44.01", true},
	} {
		h := desktop(t, map[string]string{driver.NVIDIADRMDir + "/parameters/modeset": c.modeset, "/proc/driver/nvidia/version": c.version})
		assert.Equal(t, c.holds, len(driver.ModesetGPUs(h)) == 1, "%+v", c)
	}
}

func TestModesetGPUsGoesByTheConnectorsWhenTheParameterCannotBeRead(t *testing.T) {
	h := desktop(t, map[string]string{driver.NVIDIADRMDir + "/refcnt": "0"})
	assert.Equal(t, []pci.Address{gpu}, driver.ModesetGPUs(h))

	for _, connector := range []string{"DP-1", "HDMI-A-2"} {
		require.NoError(t, os.RemoveAll(h.Locate(gpu.Dir()+"/drm/card0/card0-"+connector)))
	}
	assert.Empty(t, driver.ModesetGPUs(h))
}

func TestVariantsTakesTheAliasWithTheFewestWildcards(t *testing.T) {
	h := desktop(t, map[string]string{
		gpu.Dir() + "/modalias":      "pci:v000010DEd00002206sv00001043sd000087B0bc03sc00i00",
		audio.Dir() + "/modalias":    "pci:v000010DEd00001AEFsv00001043sd000087B0bc04sc03i00",
		"/proc/sys/kernel/osrelease": "6.12.0",
		"/lib/modules/6.12.0/modules.alias": `alias pci:v000010DEd00001AEFsv*sd*bc*sc*i* host_vfio_pci
alias vfio_pci:v*d*sv*sd*bc*sc*i* vfio_pci
alias vfio_pci:v000010DEd*sv*sd*bc03sc*i* broad_vfio_pci
alias vfio_pci:v000010DEd00002206sv00001043sd*bc*sc*i* exact_vfio_pci
alias vfio_pci:v000010DEd00002206sv*sd*bc*sc*i* model_vfio_pci
alias vfio_pci:v000010DEd00002206sv00001458sd00001234bc*sc*i* other_vfio_pci`,
	})
	assert.Equal(t, map[pci.Address]string{gpu: "exact_vfio_pci"}, driver.Variants(h, []pci.Address{gpu, audio}))
}

func TestRegisteredFindsADriverThatIsSpeltWithDashes(t *testing.T) {
	h := desktop(t, map[string]string{driver.Dir("xe-vfio-pci") + "/bind": ""})
	assert.Equal(t, "xe-vfio-pci", driver.Registered(h, "xe_vfio_pci"))
	assert.Equal(t, "mlx5_vfio_pci", driver.Registered(h, "mlx5_vfio_pci"))
}

func TestUnbindRefusesAFunctionThatItsOwnDriverOffers(t *testing.T) {
	h := desktop(t, map[string]string{gpu.Dir() + "/vfio-dev/vfio0/uevent": ""})
	require.ErrorContains(t, driver.Unbind(t.Context(), h, gpu), "must not be unbound")
	assert.Equal(t, "nvidia", driver.Of(h, gpu))
}
