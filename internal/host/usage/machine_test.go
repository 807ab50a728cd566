package usage

import (
	"fmt"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/host"
	"github.com/pcipass/pcipass/pci"
)

var first, second = pci.MustParseAddress("01:00.0"), pci.MustParseAddress("02:00.0")

// The two functions' folders, below /sys/devices.
const (
	atFirst  = "pci0000:00/0000:00:01.0/0000:01:00.0"
	atSecond = "pci0000:00/0000:00:02.0/0000:02:00.0"
)

// machine is a host made of a temporary folder. It has none of the methods that change a host.
type machine struct {
	hv.Host
	t     testing.TB
	files host.Files

	devices      []*pci.Device
	numbers      map[string]hv.DeviceNumber // what Stat tells of a path
	faults       map[string]error
	hangs        map[string]bool
	addresses    map[string][]netip.Addr
	claimed      []string
	unprivileged bool
	touched      sync.Map // the paths that were read or followed
	over         chan struct{}
}

func newMachine(t testing.TB) *machine {
	root := t.TempDir()
	m := &machine{
		t: t, files: host.Files{Locate: func(name string) string { return root + name }},
		devices: []*pci.Device{{Address: first}, {Address: second}},
		numbers: map[string]hv.DeviceNumber{}, faults: map[string]error{}, hangs: map[string]bool{},
		addresses: map[string][]netip.Addr{}, over: make(chan struct{}),
	}
	t.Cleanup(func() { close(m.over) })
	m.link("/proc/self", "99999")
	m.put("/proc/99999/comm", "pcipass")
	return m
}

func (m *machine) ReadFile(name string) ([]byte, error) {
	m.touched.Store(name, true)
	if m.hangs[name] {
		<-m.over
	}
	if err := m.faults[name]; err != nil {
		return nil, err
	}
	return m.files.ReadFile(name)
}

func (m *machine) ReadDir(name string) ([]string, error) {
	if err := m.faults[name]; err != nil {
		return nil, err
	}
	return m.files.ReadDir(name)
}

func (m *machine) Stat(name string) (hv.FileInfo, error) {
	m.touched.Store(name, true)
	if number, ok := m.numbers[name]; ok {
		return hv.FileInfo{Device: number}, nil
	}
	if target, _ := m.Readlink(name); path.IsAbs(target) {
		name = target // which would lead out of the folder
	}
	return m.files.Stat(name)
}

func (m *machine) Readlink(name string) (string, error) { return m.files.Readlink(name) }
func (m *machine) Claimed(block string) bool            { return slices.Contains(m.claimed, block) }
func (m *machine) Privileged() bool                     { return !m.unprivileged }

func (m *machine) Addresses() (map[string][]netip.Addr, error) {
	return m.addresses, m.faults["addresses"]
}

func (m *machine) wasTouched(name string) bool {
	_, ok := m.touched.Load(name)
	return ok
}

func (m *machine) mkdir(name string) { require.NoError(m.t, os.MkdirAll(m.files.Locate(name), 0o755)) }

func (m *machine) put(name, text string) {
	m.mkdir(path.Dir(name))
	require.NoError(m.t, os.WriteFile(m.files.Locate(name), []byte(text+"\n"), 0o644))
}

func (m *machine) link(name, target string) {
	m.mkdir(path.Dir(name))
	require.NoError(m.t, os.Symlink(target, m.files.Locate(name)))
}

// add makes a folder in /sys/devices with attributes given as "name=value", and
// lists it in a class or, for "bus/usb/devices", in that folder.
func (m *machine) add(class, place string, attributes ...string) {
	dir := "/sys/devices/" + place
	m.mkdir(dir)
	for _, attribute := range attributes {
		name, value, _ := strings.Cut(attribute, "=")
		m.put(dir+"/"+name, value)
	}
	if !strings.Contains(class, "/") {
		class = "class/" + class
	}
	target, err := filepath.Rel("/sys/"+class, dir)
	require.NoError(m.t, err)
	m.link("/sys/"+class+"/"+path.Base(place), target)
}

// process makes one with files open, from descriptor 3 on.
func (m *machine) process(pid int, command string, open ...string) {
	dir := fmt.Sprint("/proc/", pid)
	m.put(dir+"/comm", command)
	for i, name := range open {
		m.link(fmt.Sprint(dir, "/fd/", 3+i), name)
	}
}

func (m *machine) address(name string, addresses ...string) {
	for _, a := range addresses {
		m.addresses[name] = append(m.addresses[name], netip.MustParseAddr(a))
	}
}

func (m *machine) use(a pci.Address) Use { return Read(m, m.devices).Uses[a] }

// holders gives each as "pid command path via device", with "shared" added where so.
func (m *machine) holders() []string {
	holders, incomplete := Holders(m, m.devices)
	require.False(m.t, incomplete)
	require.Equal(m.t, holders, Read(m, m.devices).Holders)
	var lines []string
	for _, h := range holders {
		line := fmt.Sprint(h.PID, " ", h.Command, " ", h.Path, " ", h.Via, " ", h.Device.Short())
		if h.Shared {
			line += " shared"
		}
		lines = append(lines, line)
	}
	return lines
}

func char(major, minor uint32) hv.DeviceNumber { return hv.DeviceNumber{Major: major, Minor: minor} }

func mapped(name string) string {
	return "7f2c40000000-7f2c40200000 rw-s 00000000 00:05 912                        " + name + "\n"
}
