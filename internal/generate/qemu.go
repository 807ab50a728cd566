package generate

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/templates"
)

func init() {
	Register(Kind{
		Name: "qemu", Summary: "Arguments that give the cards to a QEMU started by hand", File: "qemu-arguments.txt", Hypervisor: hv.KVM,
		Help:    "They are quoted for a shell. Each card gets a PCIe root port of a q35 machine.",
		Example: "  pcipass generate qemu 01:00.0",
		New:     newQEMU,
	})
}

func newQEMU(flags *pflag.FlagSet) Writer {
	mmio, readROM := windowFlag(flags), romFlag(flags, romHelp, parsePath)
	return func(_ context.Context, j *Job) (string, error) {
		// The root bus has 32 slots, and the chipset and the guest's own devices need some.
		const mostPorts = 24
		rom, err := readROM(j)
		if err != nil {
			return "", err
		}
		if len(j.Cards) > mostPorts {
			return "", hv.UsageError(fmt.Sprintf("%d cards are more than the %d that fit QEMU's root bus", len(j.Cards), mostPorts), "use `generate domain`")
		}
		options := [][2]string{{"-machine", "q35,accel=kvm"}, {"-cpu", "host,host-phys-bits=on"}}
		if setting := mmio.ovmf(j); setting != "" {
			options = append(options, [2]string{"-fw_cfg", setting})
			j.Note("The MMIO window is OVMF's, so boot the guest with that firmware.")
		}
		for i, card := range j.Cards {
			port := fmt.Sprintf("card%d", i+1)
			options = append(options, [2]string{"-device", fmt.Sprintf("pcie-root-port,id=%s,chassis=%d", port, i+1)})
			for n, d := range card {
				device := fmt.Sprintf("vfio-pci,host=%s,bus=%s,addr=0.%d", d.Address, port, n)
				if n == 0 && len(card) > 1 {
					device += ",multifunction=on"
				}
				if n == 0 && rom != "" {
					// A doubled comma is QEMU's way to write one in a value.
					device += ",romfile=" + strings.ReplaceAll(rom, ",", ",,")
				}
				options = append(options, [2]string{"-device", device})
			}
		}
		j.Note("Add the guest's memory, disks and firmware. Before it starts, take the cards from the host: %s", j.command("reserve"))
		return templates.Render("qemu", options)
	}
}
