package sim_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/host/driver"
	"github.com/pcipass/pcipass/internal/sim"
	"github.com/pcipass/pcipass/internal/sim/simtest"
	"github.com/pcipass/pcipass/pci"
)

var card, audio = pci.MustParseAddress("01:00.0"), pci.MustParseAddress("01:00.1")

// write writes an address to a driver's file, such as nvidia/unbind.
func write(t *testing.T, h *sim.Host, file string, a pci.Address) error {
	return h.WriteAttr(t.Context(), a, driver.Dir(file), a.String())
}

func try(t *testing.T, h *sim.Host, command string) error {
	words := strings.Fields(command)
	_, err := h.Run(t.Context(), words[0], words[1:]...)
	return err
}

func run(t *testing.T, h *sim.Host, command string) string {
	t.Helper()
	words := strings.Fields(command)
	out, err := h.Run(t.Context(), words[0], words[1:]...)
	require.NoError(t, err)
	return out
}

func state(t *testing.T, h *sim.Host) map[string]string {
	t.Helper()
	s, err := h.State()
	require.NoError(t, err)
	return s
}

func reopen(t *testing.T, h *sim.Host) *sim.Host {
	t.Helper()
	other, err := sim.Open(filepath.Dir(h.Locate("/sys")))
	require.NoError(t, err)
	return other
}

func rebind(ctx context.Context, h *sim.Host, a pci.Address, override string) error {
	if err := driver.Override(ctx, h, a, override); err != nil {
		return err
	}
	if err := driver.Unbind(ctx, h, a); err != nil {
		return err
	}
	return driver.Bind(ctx, h, a, driver.Any)
}

// briefly runs something that is to block.
func briefly(t *testing.T, blocks func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	return blocks(ctx)
}

// paths lists everything in the host's /sys, /proc and /dev.
func paths(t *testing.T, h *sim.Host) (all []string) {
	t.Helper()
	for _, dir := range []string{"/sys", "/proc", "/dev"} {
		require.NoError(t, filepath.WalkDir(h.Locate(dir), func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				all = append(all, name)
				if _, broken := os.Stat(name); strings.HasPrefix(name, h.Locate("/sys")) {
					err = broken
				}
			}
			return err
		}))
	}
	return all
}

func TestEveryFunctionGoesToVFIOAndComesBackAsItWas(t *testing.T) {
	h := simtest.New(t, sim.Spec{Name: "desktop"})
	before, files := state(t, h), paths(t, h)
	var functions []pci.Address
	for _, d := range readBus(t, h).Devices {
		if !d.Class.Bridge() {
			functions = append(functions, d.Address)
			require.NoError(t, rebind(t.Context(), h, d.Address, "vfio-pci"))
			require.Equal(t, "vfio-pci", driver.Of(h, d.Address))
			assert.FileExists(t, h.Locate("/dev/vfio/"+pci.LinkName(h, d.Address.Dir()+"/iommu_group")))
		}
	}
	for _, dir := range []string{"class/drm", "class/graphics", "class/sound", "class/input", "class/net", "class/block", "bus/usb/devices"} {
		names, err := h.ReadDir("/sys/" + dir)
		require.NoError(t, err)
		assert.Empty(t, names, dir)
	}
	assert.NoFileExists(t, h.Locate("/dev/dri/card0"))
	for _, a := range functions {
		require.NoError(t, rebind(t.Context(), h, a, ""))
	}
	assert.Equal(t, before, state(t, h))
	assert.Equal(t, files, paths(t, h))
}

func TestTheKernelAnswersWithLinuxsErrors(t *testing.T) {
	h := simtest.New(t, sim.Spec{Name: "desktop"})
	before := state(t, h)
	for file, want := range map[string]syscall.Errno{
		"nvidia/bind": syscall.EBUSY, "vfio-pci/bind": syscall.ENODEV, "i915/bind": syscall.ENODEV,
		"i915/unbind": syscall.ENODEV, "pciback/bind": syscall.ENOENT,
	} {
		require.ErrorIs(t, write(t, h, file, card), want, file)
	}
	require.ErrorIs(t, h.WriteAttr(t.Context(), card, driver.Dir("nvidia/unbind"), "01:00.0"), syscall.ENODEV)
	require.ErrorIs(t, h.WriteAttr(t.Context(), card, card.Dir()+"/vendor", "0x1"), syscall.EACCES)
	assert.Equal(t, before, state(t, h))
}

func TestVFIOTakesNothingWithoutAnIOMMU(t *testing.T) {
	h := simtest.New(t, sim.Spec{Name: "desktop", IOMMUOff: true})
	assert.Empty(t, readBus(t, h).Groups)
	require.NoError(t, rebind(t.Context(), h, card, "vfio-pci"))
	assert.Empty(t, driver.Of(h, card))
	assert.ErrorIs(t, write(t, h, "vfio-pci/bind", card), syscall.EINVAL)
}

func TestAnUnbindWaitsForAHolderAndCompletesLate(t *testing.T) {
	for name, held := range map[string][2][]string{"open": {{"/dev/nvidia0"}, nil}, "mapped": {nil, {"/dev/nvidia0"}}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := simtest.New(t, sim.Spec{Name: "desktop"})
			simtest.Process(t, h, 40, "train", held[0], held[1])
			require.ErrorIs(t, briefly(t, func(ctx context.Context) error { return driver.Unbind(ctx, h, card) }), hv.ErrStuck)

			other := reopen(t, h)
			assert.Equal(t, []pci.Address{card}, other.Stuck())
			assert.Empty(t, driver.Of(other, card))
			assert.DirExists(t, h.Locate("/proc/driver/nvidia/gpus/0000:01:00.0"))
			require.ErrorIs(t, briefly(t, func(ctx context.Context) error { return driver.Bind(ctx, other, card, "nvidia") }), hv.ErrStuck)
			require.ErrorIs(t, briefly(t, func(ctx context.Context) error {
				_, err := other.ReadAttr(ctx, card.Dir()+"/driver_override")
				return err
			}), hv.ErrStuck)

			require.NoError(t, os.RemoveAll(h.Locate("/proc/40")))
			assert.Empty(t, other.Stuck())
			assert.NoDirExists(t, h.Locate("/proc/driver/nvidia/gpus/0000:01:00.0"))
			require.NoError(t, write(t, other, "nvidia/bind", card))
		})
	}
}

func TestAWaitingUnbindReturnsOnceTheHolderHasGone(t *testing.T) {
	h := simtest.New(t, sim.Spec{Name: "desktop"})
	simtest.Process(t, h, 40, "train", []string{"/dev/nvidia0"}, nil)
	simtest.Process(t, h, 41, "monitor", []string{"/dev/nvidiactl"}, nil)
	done := make(chan error)
	go func() { done <- write(t, h, "nvidia/unbind", card) }()
	require.Eventually(t, func() bool { return len(h.Stuck()) == 1 }, time.Minute, time.Millisecond)
	require.NoError(t, os.RemoveAll(h.Locate("/proc/40")))
	assert.NoError(t, <-done)
}

func TestABindThatWasCutShortIsFinishedByTheNextToOpenTheHost(t *testing.T) {
	h := simtest.New(t, sim.Spec{Name: "desktop"})
	files := paths(t, h)
	require.NoError(t, write(t, h, "nvidia/unbind", card))
	// A file in the way stops the bind half way, where a SIGKILL could.
	obstacle := h.Locate(card.Dir() + "/drm")
	require.NoError(t, os.WriteFile(obstacle, nil, 0o644))
	require.Error(t, write(t, h, "nvidia/bind", card))
	require.NoError(t, os.Remove(obstacle))
	assert.Equal(t, files, paths(t, reopen(t, h)))
}

func TestConcurrentChangesLoseNothing(t *testing.T) {
	h := simtest.New(t, sim.Spec{Name: "dom0"})
	var all sync.WaitGroup
	for _, a := range []string{"01:00.0", "01:00.1", "02:00.0", "02:00.1"} {
		other := reopen(t, h)
		all.Go(func() { assert.NoError(t, try(t, other, "xl pci-assignable-add "+a)) })
	}
	all.Wait()
	assert.Equal(t, "0000:01:00.0 0000:01:00.1 0000:02:00.0 0000:02:00.1", state(t, h)["slots"])
}

func TestModulesUnloadOnlyWhenIdleAndTakeTheirDevicesBack(t *testing.T) {
	h := simtest.New(t, sim.Spec{Name: "desktop"})
	before := state(t, h)
	run(t, h, "modprobe -r -- vfio-pci")
	run(t, h, "modprobe -r nvidia")
	assert.False(t, driver.Loaded(h, "vfio-pci"))
	assert.Empty(t, driver.Of(h, card))
	assert.NotContains(t, pci.Attr(h, "/proc/modules"), "nvidia")
	run(t, h, "modprobe -- vfio_pci")
	run(t, h, "modprobe nvidia")
	assert.Equal(t, before, state(t, h))

	simtest.Process(t, h, 40, "train", []string{"/dev/nvidia0"}, nil)
	require.ErrorContains(t, try(t, h, "modprobe -r nvidia"), "in use")
	require.ErrorContains(t, try(t, h, "modprobe -r nvme"), "in use")
	require.ErrorContains(t, try(t, h, "modprobe xen-pciback"), "not found")
}
