// Package usage finds out what the host does with a PCI function: the disks,
// network interfaces, USB devices and monitors behind it, and the processes that
// hold its nodes. It wakes no device, takes no device's lock and touches no file
// on a network mount.
package usage

import (
	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/host/driver"
	"github.com/pcipass/pcipass/pci"
)

// Survey is what the host does with some functions.
type Survey struct {
	Uses map[pci.Address]Use
	// Holders are sorted by process, then by function and path.
	Holders []Holder
	// Kernel lists the holders inside the kernel.
	Kernel []driver.Holder
	// Keyboards counts those of the whole host, PS/2 included.
	Keyboards int
	// Incomplete says that some process could not be read.
	Incomplete bool
}

// Use is what lies behind one function.
type Use struct {
	Disks      []Disk
	Interfaces []Interface
	USB        []USBDevice
	Monitors   []string // the connectors that have one, such as "DP-1"
	Keyboards  []string // their names
	Nodes      []string // the function's own device nodes, such as /dev/dri/card0
	Needs      []Need   // the later uses of its disks
}

// Disk is a whole block device.
type Disk struct {
	Name, Model string
	Size        uint64 // in bytes
	// Busy holds phrases such as "nvme0n1p2 is mounted on /".
	Busy []string
}

// Interface is a network interface, or an RDMA device.
type Interface struct {
	Name string
	// Busy holds phrases such as "eno1 has the address 192.0.2.4".
	Busy []string
	// CarriesRoot says that the root file system may be reached through it.
	CarriesRoot bool
}

// USBDevice is something plugged into a USB controller.
type USBDevice struct {
	ID   string // vendor:product
	Name string
}

// Via is the way in which a process holds a node.
type Via string

// The ways to hold a node.
const (
	ViaFD  Via = "fd"
	ViaMap Via = "mmap"
)

// Holder is one process that holds one node of a function in one way.
type Holder struct {
	PID     int
	Command string
	Path    string // the node, as the host names it
	Via     Via
	Device  pci.Address
	// Shared says that the node serves every card of the driver, so that the
	// process may be using another one.
	Shared bool
	Identity
}

// Read surveys the functions, in one pass over /sys/class and /proc however many
// they are. Each has an entry in Uses.
func Read(h hv.Host, devices []*pci.Device) *Survey { return ReadWithGuests(h, devices, nil) }

// ReadWithGuests is Read, and also finds which of the functions' disks the guests need.
func ReadWithGuests(h hv.Host, devices []*pci.Device, guests []*hv.Guest) *Survey {
	sys := newSysfs(h, devices)
	nodes, blocks, network := readNodes(sys), readBlocks(sys), readNetwork(sys)
	found := scanProcesses(h, search{
		nodes:  newIndex(nodes, blocks.nodes(), network.nodes()),
		mounts: len(blocks.wanted) > 0,
	})
	survey := &Survey{Uses: map[pci.Address]Use{}, Holders: identify(h, found.holders()), Incomplete: found.incomplete}
	survey.Kernel = driver.Holders(h, pci.Addresses(sys.devices))

	disks := blocks.disks(found)
	needs := readNeeds(blocks, disks, guests)
	interfaces := network.interfaces(found, blocks)
	usb, monitors := readUSB(sys), readMonitors(sys)
	keyboards, count := readKeyboards(sys)
	survey.Keyboards = count
	own := ownNodes(nodes)
	for _, d := range devices {
		a := d.Address
		survey.Uses[a] = Use{
			Disks: disks[a], Interfaces: interfaces[a], USB: usb[a],
			Monitors: monitors[a], Keyboards: keyboards[a], Nodes: own[a], Needs: needs[a],
		}
	}
	return survey
}

// Holders is the part of Read that finds processes. incomplete says that some
// process could not be read.
func Holders(h hv.Host, devices []*pci.Device) (holders []Holder, incomplete bool) {
	found := scanProcesses(h, search{nodes: newIndex(readNodes(newSysfs(h, devices)))})
	return identify(h, found.holders()), found.incomplete
}
