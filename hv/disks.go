package hv

import "github.com/pcipass/pcipass/pci"

// DiskLister is a Toolstack that can tell where its guests' disks lie on the host.
type DiskLister interface {
	// Disks lists those that a guest cannot start without, as far as its config can be read.
	// The files are the host's, for a config that names a disk through another one.
	Disks(files pci.FS, g Guest) []GuestDisk
}

// GuestDisk is where the host keeps one of a guest's disks. One of its fields is set.
type GuestDisk struct {
	// Path is that of a device node, an image or a folder, or of a link to one.
	Path string
	// Controller is an NVMe controller that the hypervisor drives itself.
	Controller *pci.Address
}
