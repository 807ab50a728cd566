package sim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pcipass/pcipass/internal/host/usage"
	"github.com/pcipass/pcipass/internal/sim"
	"github.com/pcipass/pcipass/internal/sim/simtest"
	"github.com/pcipass/pcipass/pci"
)

func TestEachDiskThatTheOriginalUsesIsBusyInTheCopy(t *testing.T) {
	original := simtest.New(t, sim.Spec{Name: "desktop"})
	bus, err := pci.Read(original)
	require.NoError(t, err)
	uses := map[pci.Address]sim.Use{}
	for _, address := range []string{"00:14.0", "00:17.0", "03:00.0"} {
		uses[pci.MustParseAddress(address)] = sim.Use{Disk: true}
	}
	dir := t.TempDir()
	_, err = sim.CreateFrom(dir, sim.Spec{}, sim.Original{Bus: bus, Files: original, Uses: uses, DriversKnown: true})
	require.NoError(t, err)
	copied, err := sim.Open(dir)
	require.NoError(t, err)
	survey := usage.Read(copied, bus.Devices)
	for a := range uses {
		require.Len(t, survey.Uses[a].Disks, 1, a)
		assert.NotEmpty(t, survey.Uses[a].Disks[0].Busy, a)
	}
}
