package tui

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pcipass/pcipass/internal/host/driver"
)

func TestAModuleThatHoldsACardIsNamedInTheListAndTheDetails(t *testing.T) {
	host, h := sample(t, "desktop")
	require.NoError(t, h.WriteFile(driver.NVIDIADRMDir+"/parameters/modeset", []byte("Y\n")))
	require.NoError(t, h.WriteFile(driver.NVIDIADRMDir+"/refcnt", []byte("2\n")))
	start(t, host).wait("in use by nvidia_drm").press("/ geforce enter enter").wait("stop what uses nvidia_drm")
}
