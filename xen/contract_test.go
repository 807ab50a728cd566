package xen_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/hv/hvtest"
	"github.com/pcipass/pcipass/internal/sim"
	"github.com/pcipass/pcipass/internal/sim/simtest"
	"github.com/pcipass/pcipass/kvm"
	"github.com/pcipass/pcipass/xen"
)

func TestXlKeepsTheContract(t *testing.T) {
	hvtest.Run(t, func(t *testing.T) hvtest.Setup {
		h := simtest.New(t, dom0)
		return simtest.Contract(h, xen.Backend(h), "vm02", "/etc/xen/vm02.cfg", "01:00.0")
	})
}

func TestXendKeepsTheContract(t *testing.T) {
	hvtest.Run(t, func(t *testing.T) hvtest.Setup {
		h := simtest.New(t, optiplex)
		s := simtest.Contract(h, xen.Backend(h), "vm01", "/etc/xen/vm01.cfg", "01:00.0")
		s.OptionsElsewhere = true // xend has a file of its own for them
		return s
	})
}

func TestLibvirtOnXenKeepsTheContract(t *testing.T) {
	const (
		file   = "/etc/libvirt/libxl/virt.xml"
		domain = "<domain type='xen'>\n  <name>virt</name>\n  <memory>1024</memory>\n  <os><type>hvm</type></os>\n" +
			"  <features><xen><passthrough state='on'/></xen></features>\n  <devices>\n  </devices>\n</domain>\n"
	)
	hvtest.Run(t, func(t *testing.T) hvtest.Setup {
		h := simtest.New(t, sim.Spec{Name: "c4130", Hypervisor: hv.Xen})
		require.NoError(t, h.WriteFile(file, []byte(domain)))
		return simtest.Contract(h, xen.Backend(h, kvm.Libvirt(h, "xen:///system", h.Libvirt)), "virt", file, "04:00.0")
	})
}
