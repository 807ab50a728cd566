package tui

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheVerdictNamesWhoWillNeedAnIdleDisk(t *testing.T) {
	for want, file := range map[string][2]string{
		"host needs it: disk at boot": {"/etc/fstab", "/dev/sda1 /data ext4 defaults\n"},
		"a guest needs its disk":      {"/etc/xen/store.cfg", "disk = [ 'phy:/dev/sda1,xvda,w' ]\n"},
	} {
		host, h := sample(t, "dom0")
		for _, table := range []string{"/proc/1/mountinfo", "/proc/mounts", "/proc/swaps"} {
			require.NoError(t, h.WriteFile(table, nil))
		}
		require.NoError(t, h.WriteFile(file[0], []byte(file[1])))
		start(t, host).press("/ 1f.2 enter").wait(want)
	}
}
