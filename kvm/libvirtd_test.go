package kvm_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/digitalocean/go-libvirt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/testutil/libvirttest"
	"github.com/pcipass/pcipass/kvm"
)

// withLibvirtd has a real libvirt, which stores the guest vm.
func withLibvirtd(t testing.TB) (*fixture, *libvirttest.Daemon, libvirt.Domain) {
	daemon := libvirttest.Start(t)
	return desktop(t).connect(daemon.URI, kvm.Dial), daemon, daemon.Define(definition("test", "vm"))
}

func TestLibvirtStoresACardAndTheVNCPasswordSurvives(t *testing.T) {
	f, daemon, _ := withLibvirtd(t)
	before := daemon.XML("vm")
	f.apply(f.Add(f.guest("vm"), f.cards(), hv.Options{ROM: "/card.rom"}))
	after := daemon.XML("vm")
	assert.Equal(t, functions, f.guest("vm").Stored)
	assert.Contains(t, after, "passwd='s&amp;cret'")
	assert.Contains(t, after, "bus='0x01' slot='0x00' function='0x0' multifunction='on'")
	libvirttest.Validate(t, []byte(after))

	dropped := f.apply(f.Drop(f.guest("vm"), functions))
	assert.Equal(t, before, daemon.XML("vm"))
	f.undo(dropped)
	assert.Equal(t, after, daemon.XML("vm"))
}

func TestAnUndoThroughLibvirtKeepsTheEditsOfOthers(t *testing.T) {
	f, daemon, _ := withLibvirtd(t)
	edit := func(title string) {
		daemon.Define(strings.Replace(daemon.XML("vm"), "<memory", "<title>"+title+"</title><memory", 1))
	}
	edit("one")
	before := daemon.XML("vm")
	added := f.apply(f.Add(f.guest("vm"), f.cards(), none))
	after := daemon.XML("vm")
	dropped := f.apply(f.Drop(f.guest("vm"), functions))
	daemon.Define(strings.Replace(daemon.XML("vm"), ">one<", ">two<", 1))
	f.undo(dropped)
	assert.Equal(t, strings.Replace(after, ">one<", ">two<", 1), daemon.XML("vm"))
	f.undo(added)
	assert.Equal(t, strings.Replace(before, ">one<", ">two<", 1), daemon.XML("vm"))
}

func TestASettingIsAppliedAndUndoneThroughLibvirtAfterEditsByHand(t *testing.T) {
	f, daemon, _ := withLibvirtd(t)
	before := daemon.XML("vm")
	titled := func(text, title string) string {
		return strings.Replace(text, "  <memory", "  <title>"+title+"</title>\n  <memory", 1)
	}
	steps, err := f.Add(f.guest("vm"), f.cards(), none)
	require.NoError(t, err)
	steps[0].After = []byte(strings.NewReplacer(
		"<os>", "<cputune><vcpupin vcpu='0' cpuset='2,3'/></cputune><os>",
		"</devices>", "<hostdev type='usb'><source><vendor id='0x46D'/><product id='0xc31c'/></source></hostdev></devices>",
	).Replace(before))

	daemon.Define(titled(before, "one"))
	done := f.apply(steps, nil)
	for _, want := range []string{"<title>one<", "cpuset='2-3'", "<vendor id='0x046d'/>"} {
		assert.Contains(t, daemon.XML("vm"), want)
	}
	daemon.Define(strings.Replace(daemon.XML("vm"), ">one<", ">two<", 1))
	f.undo(done)
	assert.Equal(t, titled(before, "two"), daemon.XML("vm"))
}

func TestAGuestThatWasDeletedOrReplacedIsNotBroughtBack(t *testing.T) {
	f, daemon, vm := withLibvirtd(t)
	added := f.apply(f.Add(f.guest("vm"), f.cards(), none))
	require.NoError(t, daemon.Client.DomainUndefine(vm))
	_, err := f.try(t.Context(), added[0])
	requireCode(t, hv.CodeConflict, "has been deleted", err)
	f.undo(added)
	assert.Len(t, f.guests(), 1)

	daemon.Define(definition("test", "vm"))
	_, err = f.try(t.Context(), added[0])
	requireCode(t, hv.CodeConflict, "has been deleted", err)
}

func TestUndoFollowsARenamedGuestAndLeavesItsNamesakeAlone(t *testing.T) {
	f, daemon, vm := withLibvirtd(t)
	before := daemon.XML("vm")
	added := f.apply(f.Add(f.guest("vm"), f.cards(), none))
	_, err := daemon.Client.DomainRename(vm, []string{"r&d"}, 0)
	require.NoError(t, err)
	daemon.Define(definition("test", "vm"))
	f.apply(f.Add(f.guest("vm"), f.cards(), none))
	namesake := daemon.XML("vm")

	f.undo(added)
	assert.Equal(t, strings.Replace(before, ">vm<", ">r&amp;d<", 1), daemon.XML("r&d"))
	assert.Equal(t, namesake, daemon.XML("vm"))
}

func TestLibvirtTellsStatesAutostartAndTransientGuests(t *testing.T) {
	f, daemon, vm := withLibvirtd(t)
	assert.Equal(t, hv.ShutOff, f.guest("vm").State)
	f.apply(f.Add(f.guest("vm"), f.cards(), none))
	require.NoError(t, daemon.Client.DomainCreate(vm))
	f.apply(f.Drop(f.guest("vm"), functions[1:]))
	require.NoError(t, daemon.Client.DomainSuspend(vm))
	require.NoError(t, daemon.Client.DomainSetAutostart(vm, 1))
	g := f.guest("vm")
	assert.Equal(t, hv.Paused, g.State)
	assert.True(t, g.Autostart)
	assert.Equal(t, functions, g.Live)
	assert.Equal(t, functions[:1], g.Stored)

	_, err := daemon.Client.DomainCreateXML(strings.Replace(definition("test", "pod"), "<memory",
		`<metadata><kubevirt xmlns="http://kubevirt.io"/></metadata><memory`, 1), 0)
	require.NoError(t, err)
	g = f.guest("pod")
	assert.Equal(t, hv.Running, g.State)
	assert.Equal(t, "KubeVirt", g.Manager)
	_, err = f.Add(g, f.cards(), none)
	requireCode(t, hv.CodeReadOnly, "transient", err)
}

func TestCallsGiveUpOnAFrozenDaemonAndConnectAgainLater(t *testing.T) {
	f, daemon, _ := withLibvirtd(t)
	require.Len(t, f.guests(), 2)
	daemon.Freeze()
	for range 2 { // first on the open connection, then while connecting
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		_, err := f.Guests(ctx, f.bus)
		cancel()
		requireCode(t, hv.CodeUnreachable, "has not answered", err)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	for range 2 { // first after a failure, then with a connection that has died unnoticed
		daemon.Restart()
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				guests, err := f.Guests(t.Context(), f.bus)
				if assert.NoError(t, err) {
					assert.Len(t, guests, 1)
				}
			})
		}
		callers.Wait()
	}
	daemon.Stop()
	_, err := f.Guests(t.Context(), f.bus)
	requireCode(t, hv.CodeUnreachable, daemon.Socket, err)
}

// refuse answers the first call on a socket as a daemon does when polkit says no.
func refuse(t *testing.T, socket string) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		var call [7]uint32 // length, program, version, procedure, type, serial, status
		if binary.Read(conn, binary.BigEndian, &call) == nil {
			const reply, failed, present = 1, 1, 1
			_ = binary.Write(conn, binary.BigEndian, [...]uint32{
				12 * 4, call[1], call[2], call[3], reply, call[5], failed, uint32(libvirt.ErrAuthFailed), 0, present, 0, 0,
			})
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
}

func TestADeniedUserReadsWithoutPasswordsAndCannotStore(t *testing.T) {
	f, daemon, _ := withLibvirtd(t)
	refuse(t, daemon.Socket+"2")
	require.NoError(t, os.Symlink(daemon.Socket, daemon.Socket+"2-ro"))
	g := f.connect(daemon.URI+"2", kvm.Dial).guest("vm")
	assert.NotContains(t, string(g.Config), "passwd")
	steps, err := f.Add(g, f.cards(), none)
	require.NoError(t, err)
	_, err = f.try(t.Context(), steps[0])
	requireCode(t, hv.CodeReadOnly, "only to read", err)
	assert.Contains(t, daemon.XML("vm"), "passwd")
}

func BenchmarkListing500Guests(b *testing.B) {
	f, daemon, _ := withLibvirtd(b)
	text := strings.NewReplacer("'kvm'", "'test'", "<uuid>", "<!--", "</uuid>", "-->").Replace(string(f.open("/etc/libvirt/qemu/win11.xml").Config))
	for i := range 498 {
		daemon.Define(strings.Replace(text, "win11", fmt.Sprint("guest", i), 1))
	}
	for b.Loop() {
		require.Len(b, f.guests(), 500)
	}
}
