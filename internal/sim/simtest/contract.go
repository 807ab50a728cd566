package simtest

import (
	"strings"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/hv/hvtest"
	"github.com/pcipass/pcipass/internal/sim"
	"github.com/pcipass/pcipass/pci"
)

// Contract sets up hvtest's suite for a backend's last toolstack. The guest's
// config is a domain or a Xen config, as the samples write them.
func Contract(h *sim.Host, b hv.Backend, guest, configFile, card string) hvtest.Setup {
	pin := func(cpus string) func(string) string {
		return strings.NewReplacer(
			"  <os>", "  <cputune>\n    <vcpupin vcpu='0' cpuset='"+cpus+"'/>\n  </cputune>\n  <os>",
			"vif = ", "cpus = \""+cpus+"\"\nvif = ",
		).Replace
	}
	s := hvtest.Setup{
		Host: h, Stub: b.Stub, Toolstack: b.Toolstacks[len(b.Toolstacks)-1],
		SetFault: func(fault func(string) error) { h.Fault = fault },
		Guest:    guest, ConfigFile: configFile, Card: pci.MustParseAddress(card),
		Tune: pin("2-3"), Clash: pin("5"),
		EditByHand: strings.NewReplacer("</memory>", "0</memory>", "memory = 2048", "memory = 4096").Replace,
		Break:      strings.NewReplacer("</devices>", "", "vcpus = 2", "pci = [ 'nonsense' ]").Replace,
		Accepted:   hv.Options{ROM: "/card.rom"}, Refused: hv.Options{Permissive: true},
	}
	if b.Name == hv.Xen {
		s.Accepted, s.Refused = s.Refused, s.Accepted
	}
	return s
}
