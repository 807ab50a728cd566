package hosttest_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/hv/hosttest"
)

func TestNewLeavesNoFolderAfterCloseOrAnError(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)

	_, err := hosttest.New("laptop")
	require.ErrorContains(t, err, "laptop")
	host, err := hosttest.New("dom0")
	require.NoError(t, err)
	require.Equal(t, hv.Xen, hv.Detect(host))
	require.NoError(t, host.Close())

	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	require.Empty(t, left)
}
