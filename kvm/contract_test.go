package kvm_test

import (
	"testing"

	"github.com/pcipass/pcipass/hv/hvtest"
	"github.com/pcipass/pcipass/internal/sim"
	"github.com/pcipass/pcipass/internal/sim/simtest"
	"github.com/pcipass/pcipass/kvm"
)

func TestLibvirtKeepsTheContract(t *testing.T) {
	hvtest.Run(t, func(t *testing.T) hvtest.Setup {
		h := simtest.New(t, sim.Spec{Name: "desktop"})
		return simtest.Contract(h, kvm.Backend(h, "", h.Libvirt), "win11", "/etc/libvirt/qemu/win11.xml", "01:00.0")
	})
}
