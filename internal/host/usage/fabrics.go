package usage

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/pcipass/pcipass/pci"
)

// The controllers of NVMe over Fabrics lie below a virtual device, whatever hardware carries them.
// Only their address tells: traddr=192.0.2.1,trsvcid=4420,src_addr=192.0.2.4.

// transport is that of a disk's or a path's controller, or empty when it is on no fabric.
func (s *sysfs) transport(e entry) string {
	if !strings.Contains(e.link, "/nvme-fabrics/") {
		return ""
	}
	return cmp.Or(s.attr(e, "device/transport"), "tcp")
}

func (s *sysfs) fabricAddress(e entry) map[string]string {
	address := map[string]string{}
	for part := range strings.SplitSeq(s.attr(e, "device/address"), ",") {
		key, value, _ := strings.Cut(part, "=")
		address[key] = value
	}
	return address
}

// fibreChannelOwners finds the HBA of a disk or a path by its port's name. The address has it as
// it was typed, in host_traddr=nn-0x20000090fa942779:pn-0x10000090fa942779, with or without the 0x.
func (s *sysfs) fibreChannelOwners(e entry) []pci.Address {
	if s.transport(e) != "fc" {
		return nil
	}
	_, name, _ := strings.Cut(s.fabricAddress(e)["host_traddr"], "pn-")
	var owners []pci.Address
	for _, port := range s.class("fc_host") {
		if len(port.owners) > 0 && portName(name) != 0 && portName(s.attr(port, "port_name")) == portName(name) {
			owners = append(owners, port.owners...)
		}
	}
	return owners
}

func portName(text string) uint64 {
	name, _ := strconv.ParseUint(strings.TrimPrefix(text, "0x"), 16, 64)
	return name
}

// fabricRoute is the way over IP to a disk or a path, if it has one.
func (s *sysfs) fabricRoute(e entry) (route, bool) {
	switch s.transport(e) {
	case "", "fc", "loop":
		return route{}, false
	case "tcp":
		address := s.fabricAddress(e)
		return route{server: address["traddr"], local: cmp.Or(address["src_addr"], address["host_traddr"]), link: address["host_iface"]}, true
	}
	// RDMA does not show among the TCP connections, and one to the same server may take another way.
	return route{local: s.fabricAddress(e)["host_traddr"]}, true
}
