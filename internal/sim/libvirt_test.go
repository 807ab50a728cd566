package sim_test

import (
	"context"
	"fmt"
	"strings"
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

func hostdev(a pci.Address, more string) string {
	return fmt.Sprintf("<hostdev mode='subsystem' type='pci' managed='yes'><source>"+
		"<address domain='0' bus='%d' slot='%d' function='%d'/></source>%s</hostdev>", a.Bus, a.Slot, a.Function, more)
}

func onPort(port, function int) string {
	return fmt.Sprintf("<address type='pci' domain='0' bus='%d' slot='0' function='%d'/>", port, function)
}

func connect(t *testing.T, s sim.Spec) (*sim.Host, kvm.Conn) {
	t.Helper()
	h := simtest.New(t, s)
	conn, err := h.Libvirt(t.Context(), "")
	require.NoError(t, err)
	return h, conn
}

func give(t *testing.T, conn kvm.Conn, guest, devices string) {
	t.Helper()
	text, err := conn.StoredXML(t.Context(), guest)
	require.NoError(t, err)
	text = strings.Replace(text, "</devices>", devices+"</devices>", 1)
	require.NoError(t, conn.Define(t.Context(), text))
	stored, err := conn.StoredXML(t.Context(), guest)
	require.NoError(t, err)
	require.Equal(t, text, stored)
}

func TestLibvirtGivesBackOnlyWhatItTook(t *testing.T) {
	h, conn := connect(t, sim.Spec{Name: "desktop"})
	give(t, conn, "win11", hostdev(card, "")+hostdev(audio, ""))
	require.NoError(t, rebind(t.Context(), h, card, "vfio-pci"))
	before := state(t, h)
	require.NoError(t, h.Start("win11"))
	assert.Equal(t, "vfio-pci", driver.Of(h, audio))
	assert.Equal(t, pci.LinkName(h, card.Dir()+"/iommu_group"), pci.LinkName(h, "/proc/30001/fd/11"))
	assert.Equal(t, 1, strings.Count(pci.Attr(h, "/run/libvirt/qemu/win11.xml"), "<unbind/>"))
	domains, err := conn.Domains(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []kvm.Domain{{Name: "linux", State: hv.ShutOff, Persistent: true}, {Name: "win11", State: hv.Running, Persistent: true}}, domains)
	require.NoError(t, h.Stop("win11"))
	assert.Equal(t, before, state(t, h))
	assert.NoDirExists(t, h.Locate("/proc/30001"))
}

func TestAStartThatFailsLeavesTheHostAsItWas(t *testing.T) {
	whole := hostdev(card, "") + hostdev(audio, "")
	for want, c := range map[string]struct {
		devices  string
		iommuOff bool
	}{
		"is not viable":             {devices: hostdev(card, "")},
		"doesn't support":           {devices: whole, iommuOff: true},
		"0000:09:00.0 not found":    {devices: whole + hostdev(pci.Address{Bus: 9}, "")},
		"must be manually detached": {devices: strings.ReplaceAll(whole, "'yes'", "'no'")},
	} {
		h, conn := connect(t, sim.Spec{Name: "desktop", IOMMUOff: c.iommuOff})
		give(t, conn, "win11", c.devices)
		before := state(t, h)
		require.ErrorContains(t, h.Start("win11"), want)
		assert.Equal(t, before, state(t, h))
	}
}

func TestARunningGuestKeepsItsCardFromOthersAndFromTheHost(t *testing.T) {
	h, conn := connect(t, sim.Spec{Name: "desktop"})
	for _, guest := range []string{"win11", "linux"} {
		give(t, conn, guest, hostdev(card, "")+hostdev(audio, ""))
	}
	require.NoError(t, h.Start("win11"))
	require.ErrorContains(t, h.Start("win11"), "already running")
	require.ErrorContains(t, h.Start("linux"), "in use by domain win11")
	require.ErrorContains(t, h.Stop("linux"), "not running")
	require.ErrorContains(t, h.Start("mac"), `no guest "mac"`)
	require.ErrorIs(t, briefly(t, func(ctx context.Context) error { return driver.Unbind(ctx, h, card) }), hv.ErrStuck)
	require.NoError(t, h.Stop("win11"))
	assert.Empty(t, h.Stuck())
}

func TestHotPlugNeedsAFreePortAndLeavesTheStoredConfigAlone(t *testing.T) {
	h, conn := connect(t, sim.Spec{Name: "desktop"})
	ctx := t.Context()
	require.ErrorContains(t, conn.Attach(ctx, "win11", hostdev(card, "")), "not running")
	require.NoError(t, h.Start("win11"))
	require.ErrorContains(t, conn.Attach(ctx, "win11", hostdev(card, "")), "not viable")
	require.NoError(t, rebind(ctx, h, audio, "vfio-pci"))
	before := state(t, h)

	require.NoError(t, conn.Attach(ctx, "win11", hostdev(card, "")))
	require.ErrorContains(t, conn.Attach(ctx, "win11", hostdev(card, "")), "in use by")
	require.ErrorContains(t, conn.Attach(ctx, "win11", hostdev(audio, onPort(3, 0))), "is in use")
	require.ErrorContains(t, conn.Attach(ctx, "win11", hostdev(audio, onPort(4, 1))), "function=0")
	require.ErrorContains(t, conn.Attach(ctx, "win11", hostdev(pci.MustParseAddress("00:14.0"), "")), "No more available PCI slots")
	require.NoError(t, conn.Attach(ctx, "win11", hostdev(audio, onPort(4, 0))))
	live, err := conn.LiveXML(ctx, "win11")
	require.NoError(t, err)
	assert.Equal(t, 2, strings.Count(live, "<hostdev"))

	require.NoError(t, conn.Detach(ctx, "win11", hostdev(audio, "")))
	require.NoError(t, conn.Detach(ctx, "win11", hostdev(card, "")))
	require.ErrorContains(t, conn.Detach(ctx, "win11", hostdev(card, "")), "not found")
	assert.Equal(t, before, state(t, h))
}

func TestAQ35GuestWithoutPortsTakesNoHotPlug(t *testing.T) {
	h, conn := connect(t, sim.Spec{Name: "desktop"})
	require.NoError(t, conn.Define(t.Context(), "<domain><name>bare</name><os><type machine='q35'>hvm</type></os></domain>"))
	require.NoError(t, h.Start("bare"))
	assert.ErrorContains(t, conn.Attach(t.Context(), "bare", hostdev(card, "")), "No more available PCI slots")
}

func TestAFunctionThatSharesAGuestSlotCannotBeUnplugged(t *testing.T) {
	h, conn := connect(t, sim.Spec{Name: "desktop"})
	give(t, conn, "win11", hostdev(card, onPort(3, 0))+hostdev(audio, onPort(3, 1)))
	require.NoError(t, h.Start("win11"))
	assert.ErrorContains(t, conn.Detach(t.Context(), "win11", hostdev(audio, "")), "multifunction")
}

func TestFilesPutAmongTheDomainsAreSeenAndBadDomainsAreNotDefined(t *testing.T) {
	h, conn := connect(t, sim.Spec{Name: "dom0"})
	require.NoError(t, h.WriteFile("/etc/libvirt/libxl/a.xml", []byte("\ufeff<domain>\r\n<name>web</name></domain>")))
	require.NoError(t, h.WriteFile("/etc/libvirt/libxl/broken.xml", []byte("<domain>")))
	twice := hostdev(card, "") + hostdev(card, "")
	for _, bad := range []string{"<domain>", "<domain><name>../x</name></domain>", "<domain><name>x</name><devices>" + twice + "</devices></domain>"} {
		require.ErrorContains(t, conn.Define(t.Context(), bad), "XML error")
	}
	require.NoError(t, h.Start("web"))
	domains, err := conn.Domains(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "[{Domain-0 running true false false} {broken shut off true false false} {web running true false false}]", fmt.Sprint(domains))
	assert.Contains(t, run(t, h, "xl list"), "\nweb ")
}
