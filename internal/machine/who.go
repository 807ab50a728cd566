package machine

import (
	"slices"
	"strings"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/host/driver"
	"github.com/pcipass/pcipass/internal/host/usage"
	"github.com/pcipass/pcipass/internal/inventory"
	"github.com/pcipass/pcipass/pci"
)

// NoticeIncomplete says that there may be more holders than were found.
const NoticeIncomplete hv.Code = "holders-incomplete"

func wholeCards(devices []*pci.Device) []*pci.Device {
	var functions []*pci.Device
	for _, d := range devices {
		for _, function := range d.Card {
			if !slices.Contains(functions, function) {
				functions = append(functions, function)
			}
		}
	}
	return functions
}

// KernelHolders lists what holds the functions' cards inside the kernel.
func (m *Machine) KernelHolders(devices []*pci.Device) []driver.Holder {
	return driver.Holders(m.Host, pci.Addresses(wholeCards(devices)))
}

// Who lists the processes that hold the functions' cards. The notice, if any, says why there may be more.
func (m *Machine) Who(inv *inventory.Inventory, devices []*pci.Device) ([]usage.Holder, *inventory.Notice) {
	holders, incomplete := usage.Holders(m.Host, wholeCards(devices))
	for i, h := range holders {
		// The toolstack knows a guest's whole name, and a cgroup only a shortened one.
		if g := inv.HeldBy(h.Device); g != nil && strings.HasPrefix(h.Path, "/dev/vfio/") {
			holders[i].Guest = g.Name
		}
	}
	if !incomplete {
		return holders, nil
	}
	notice := &inventory.Notice{Code: NoticeIncomplete, Message: "the list is incomplete: some processes could not be read"}
	if !inv.Privileged {
		notice.Hint = "run as root"
	}
	return holders, notice
}
