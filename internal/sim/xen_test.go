package sim_test

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pcipass/pcipass/internal/host/driver"
	"github.com/pcipass/pcipass/internal/sim"
	"github.com/pcipass/pcipass/internal/sim/simtest"
	"github.com/pcipass/pcipass/pci"
)

func configure(t *testing.T, h *sim.Host, guest, text string) {
	t.Helper()
	require.NoError(t, h.WriteFile("/etc/xen/"+guest+".cfg", []byte(text)))
}

func hide(t *testing.T, h *sim.Host, a pci.Address) {
	t.Helper()
	require.NoError(t, driver.Unbind(t.Context(), h, a))
	require.NoError(t, write(t, h, "pciback/new_slot", a))
	require.NoError(t, write(t, h, "pciback/bind", a))
}

func TestPcibackTakesOnlyListedSlotsAndForgetsOptionsAtUnbind(t *testing.T) {
	h := simtest.New(t, sim.Spec{Name: "dom0"})
	before := state(t, h)
	require.ErrorIs(t, write(t, h, "pciback/bind", card), syscall.EBUSY)
	require.NoError(t, write(t, h, "nouveau/unbind", card))
	require.ErrorIs(t, write(t, h, "pciback/bind", card), syscall.ENODEV)
	require.ErrorIs(t, write(t, h, "pciback/permissive", card), syscall.ENODEV)
	require.ErrorIs(t, write(t, h, "pciback/remove_slot", card), syscall.ENOENT)
	hide(t, h, card)
	require.NoError(t, write(t, h, "pciback/permissive", card))
	for _, quirk := range []string{"000000e0:2:0000ffff", "000000e0:4:00000000", "00000004:2:0000ffff"} {
		require.NoError(t, h.WriteAttr(t.Context(), card, driver.Dir("pciback/quirks"), "0000:01:00.0-"+quirk))
	}
	assert.Equal(t, "0000:01:00.0", pci.Attr(h, driver.Dir("pciback/permissive")))
	assert.Regexp(t, `^01:00.0\n\t10de:1b80:10de:119e\n(\t\t\w+:\d:0{8}\n){15}\t\t000000e0:2:0000ffff$`, pci.Attr(h, driver.Dir("pciback/quirks")))

	require.NoError(t, write(t, h, "pciback/unbind", card))
	require.NoError(t, write(t, h, "pciback/remove_slot", card))
	require.NoError(t, driver.Bind(t.Context(), h, card, driver.Any))
	assert.Equal(t, before, state(t, h))
}

func TestXLRemovesOnlyWhatItQuarantinedAndRebindsOnlyWhatItUnbound(t *testing.T) {
	h := simtest.New(t, sim.Spec{Name: "dom0"})
	before := state(t, h)
	run(t, h, "xl pci-assignable-add 0000:01:00.0")
	assert.Equal(t, "0000:01:00.0 \n", run(t, h, "xl pci-assignable-list"))
	run(t, h, "xl pci-assignable-remove -r 0000:01:00.0")
	assert.Equal(t, before, state(t, h))

	hide(t, h, card)
	require.ErrorContains(t, try(t, h, "xl pci-assignable-remove -r 0000:01:00.0"), "failed to de-quarantine")
	run(t, h, "xl pci-assignable-add 0000:01:00.0")
	run(t, h, "xl pci-assignable-remove -r 0000:01:00.0")
	assert.Empty(t, driver.Of(h, card))
}

func TestAXenGuestStartsOnlyWithAssignableDevices(t *testing.T) {
	h := simtest.New(t, sim.Spec{Name: "dom0"})
	configure(t, h, "vm01", "pci = ['02:00.0']\npci = [ # the card\n '01:00.0,permissive=1' ]\npci += [\"01:00.1,permissive=yes\"]\n#pci = []\n")
	configure(t, h, "vm02", "pci = ['01:00.0']\n")
	run(t, h, "xl pci-assignable-add 01:00.0")
	require.ErrorContains(t, h.Start("vm01"), "0000:01:00.1 is not assignable")
	run(t, h, "xl pci-assignable-add 01:00.1")
	require.NoError(t, h.Start("vm01"))
	assert.Equal(t, "Vdev Device\n00.0 0000:01:00.0\n00.0 0000:01:00.1\n", run(t, h, "xl pci-list 1"))
	assert.Contains(t, run(t, h, "xl list -l vm01"), `"e820_host": "True"`)
	assert.Equal(t, "0000:01:00.0", state(t, h)["permissive"])
	assert.Empty(t, run(t, h, "xl pci-assignable-list"))
	require.ErrorContains(t, h.Start("vm02"), "already assigned to vm01")
	require.ErrorContains(t, try(t, h, "xl pci-assignable-remove -r 01:00.0"), "failed to de-quarantine")
	assert.NoError(t, write(t, h, "pciback/unbind", card), "pciback lets go of a device that is in use")
}

func TestXenHotPlugsOnlyIntoAGuestThatStartedReadyForIt(t *testing.T) {
	h := simtest.New(t, sim.Spec{Name: "dom0"})
	configure(t, h, "vm02", `type = "hvm"`)
	require.NoError(t, h.Start("vm01"))
	require.NoError(t, h.Start("vm02"))
	require.ErrorContains(t, try(t, h, "xl pci-attach vm01 01:00.0"), "not assignable")
	run(t, h, "xl pci-assignable-add 01:00.0")
	require.ErrorContains(t, try(t, h, "xl pci-attach vm02 01:00.0"), "Operation not supported")
	run(t, h, "xl pci-attach vm01 01:00.0")
	assert.Equal(t, "running [0000:01:00.0]", state(t, h)["guest vm01"])
	run(t, h, "xl pci-detach vm01 01:00.0")
	assert.Empty(t, run(t, h, "xl pci-list vm01"))
	require.ErrorContains(t, try(t, h, "xl pci-detach vm01 01:00.0"), "not attached")
	require.ErrorContains(t, try(t, h, "xl pci-list nosuch"), "invalid domain identifier")
}

func TestWithoutAnIOMMUOnlyAPVGuestGetsACard(t *testing.T) {
	h := simtest.New(t, sim.Spec{Name: "dom0", IOMMUOff: true})
	assert.NotContains(t, run(t, h, "xl info"), "directio")
	hide(t, h, card)
	configure(t, h, "vm01", "pci = ['01:00.0']\n")
	configure(t, h, "vm02", "type = 'hvm'\npci = ['01:00.0']\n")
	require.ErrorContains(t, h.Start("vm02"), "no IOMMU")
	assert.NoError(t, h.Start("vm01"))
}

func TestXendMatchesItsPolicyFilesByLowerCaseIDs(t *testing.T) {
	for id, matches := range map[string]bool{"10de:0605": true, "10de:0605:1043:82a0": true, "10DE:0605": false, "0000:01:00.0": false} {
		h := simtest.New(t, sim.Spec{Name: "optiplex"})
		hide(t, h, card)
		configure(t, h, "vm01", "pci = ['01:00.0']\n")
		require.NoError(t, h.WriteFile("/etc/xen/xend-pci-permissive.sxp", []byte("(unconstrained_dev_ids\n#('x')\n('"+id+"'))")))
		require.NoError(t, h.WriteFile("/etc/xen/xend-pci-quirks.sxp",
			[]byte("(gpu (pci_ids ('"+id+"')) (pci_config_space_fields ('000000e0:2:00000000')))")))
		require.NoError(t, h.Start("vm01"))
		assert.Equal(t, matches, state(t, h)["permissive"] != "", id)
		assert.Equal(t, matches, state(t, h)["quirk 0000:01:00.0 e0"] != "", id)
		assert.Equal(t, []string{"domain", "bus", "slot", "func", "0x0000", "0x01", "0x00", "0x0"}, strings.Fields(run(t, h, "xm pci-list vm01")))
	}
}

func TestEachHostHasOnlyItsOwnToolstack(t *testing.T) {
	for name, missing := range map[string]string{"dom0": "xm", "optiplex": "xl", "desktop": "xl"} {
		assert.ErrorIs(t, try(t, simtest.New(t, sim.Spec{Name: name}), missing+" info"), exec.ErrNotFound, name)
	}
}

func TestXenstoreKeepsWhatIsWritten(t *testing.T) {
	h := simtest.New(t, sim.Spec{Name: "dom0"})
	require.ErrorContains(t, try(t, h, "xenstore-read /libxl/1/note"), "couldn't read")
	run(t, h, "xenstore-write /libxl/1/note 1")
	assert.Equal(t, "1\n", run(t, reopen(t, h), "xenstore-read /libxl/1/note"))
}
