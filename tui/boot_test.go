package tui

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pcipass/pcipass/internal/host/driver"
	"github.com/pcipass/pcipass/pci"
)

func TestTheFormReservesACardForTheNextBoot(t *testing.T) {
	t.Parallel()
	host, h := sample(t, "desktop")
	card := pci.MustParseAddress("01:00.0")
	start(t, host).wait("▸ 01:00.0").press("v b").wait("b [x]").
		press("n").wait("n [x]").wait("b [ ]").press("enter").wait("y apply").press("y").wait("Done (change 1)")
	assert.Equal(t, "nvidia", driver.Of(h, card))
	require.NoError(t, h.Reboot())
	assert.Equal(t, "vfio-pci", driver.Of(h, card))
}
