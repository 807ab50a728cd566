package doctor

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/lazyregexp"
	"github.com/pcipass/pcipass/internal/printable"
	"github.com/pcipass/pcipass/internal/xlcfg"
	"github.com/pcipass/pcipass/pci"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

// domainOf is nil for a guest that libvirt does not keep.
func domainOf(g *hv.Guest) *libvirtxml.Domain {
	var domain libvirtxml.Domain
	if domain.Unmarshal(string(g.Config)) != nil {
		return nil
	}
	return &domain
}

// memoryOf sums the BARs of a guest's functions: those that must lie below 4 GiB, and the others.
func (e *exam) memoryOf(g *hv.Guest) (low, wide uint64) {
	for _, a := range g.Stored {
		for _, bar := range pci.ReadDetails(e.host, a).BARs {
			switch {
			case bar.IO:
			case bar.Wide:
				wide += bar.Size
			default:
				low += bar.Size
			}
		}
	}
	return low, wide
}

func roundUp(bytes uint64) uint64 { return 1 << bits.Len64(bytes-1) }

const (
	ovmfWindow  = 32 * gib
	ovmfSetting = "opt/ovmf/X-PciMmio64Mb"
)

var ovmfMegabytes = lazyregexp.New(ovmfSetting + `(?:,string=|['"]>)\s*(\d{1,9})`)

func usesUEFI(d *libvirtxml.Domain) bool {
	return d.OS != nil && (d.OS.Firmware == "efi" || d.OS.Loader != nil && (d.OS.Loader.Type == "pflash" || strings.Contains(d.OS.Loader.Path, "OVMF")))
}

// dynamicWindow is the window that OVMF makes from edk2 2022.11 on: an eighth of
// the address space, where the guest is told its true width. Otherwise it is 0.
func (e *exam) dynamicWindow(d *libvirtxml.Domain) uint64 {
	const widest = 46
	width := 0
	switch cpu := d.CPU; {
	case cpu == nil:
	case cpu.MaxPhysAddr != nil && cpu.MaxPhysAddr.Bits > 0:
		width = int(cpu.MaxPhysAddr.Bits)
	case cpu.Mode == "host-passthrough", cpu.MaxPhysAddr != nil:
		if _, err := fmt.Sscanf(e.cpu("address sizes"), "%d bits physical", &width); err != nil {
			width = widest
		}
	}
	return 1 << min(max(width, 0), widest) / 8
}

func mmioWindow(e *exam, g *hv.Guest) []Finding {
	domain := domainOf(g)
	if domain == nil || domain.Type == "xen" {
		return nil
	}
	_, need := e.memoryOf(g)
	window, set := uint64(ovmfWindow), ovmfMegabytes.FindSubmatch(g.Config)
	if set != nil {
		megabytes, _ := strconv.ParseUint(string(set[1]), 10, 64) // the pattern has only digits
		window = megabytes * mib
	}
	if need <= window {
		return nil
	}
	// Each BAR is aligned to its size, so the window must be larger than their sum.
	setting := fmt.Sprintf("pass QEMU `-fw_cfg name=%s,string=%d` through <qemu:commandline>", ovmfSetting, 2*roundUp(need)/mib)
	f := Finding{
		Severity: Error, Message: fmt.Sprintf("has cards with %s of BARs, and its firmware makes room for %s", printable.PreciseSize(need), printable.PreciseSize(window)),
		Evidence: []string{"OVMF's 64-bit MMIO window is " + printable.PreciseSize(window)}, Fix: "give it <cpu mode='host-passthrough'/>, and " + setting,
	}
	switch {
	case !usesUEFI(domain):
		f.Severity, f.Message = Info, fmt.Sprintf("has cards with %s of BARs, and boots with SeaBIOS, under which their drivers may not start", printable.PreciseSize(need))
		f.Evidence, f.Fix = []string{configOf(g) + " names no UEFI firmware"}, "if they do not, install the guest with <os firmware='efi'>"
	case set == nil && need <= e.dynamicWindow(domain):
		f.Severity, f.Message = Info, fmt.Sprintf("has cards with %s of BARs, which fit only from OVMF 2022.11 on", printable.PreciseSize(need))
		f.Fix = "with an older OVMF, " + setting
	}
	return e.ofGuest(g, f)
}

// xenMMIOHole compares an HVM guest's BARs with the room below 4 GiB. hvmloader moves 64-bit ones above that.
func xenMMIOHole(e *exam, g *hv.Guest, config *xlcfg.Config) []Finding {
	// Xen keeps the top 64 MiB of the hole for itself.
	const standard, largest, kept = 256 * mib, 3840 * mib, 64 * mib
	hole := max(standard, number(config, "mmio_hole")*mib)
	low, wide := e.memoryOf(g)
	if config.Paravirtual || e.xenTool != "xl" || low+wide+kept <= hole || low+kept <= hole && low+wide+kept > largest {
		return nil
	}
	enough := low + kept
	f := Finding{
		Severity: Warning, Message: fmt.Sprintf("has cards with %s of 32-bit BARs, which do not fit its MMIO hole", printable.PreciseSize(low)),
		Evidence: []string{fmt.Sprintf("%s leaves a hole of %s", g.Path, printable.PreciseSize(hole))},
	}
	if enough <= hole {
		enough += wide
		f.Severity, f.Message = Info, "has cards whose BARs go above 4 GiB, where some drivers cannot use them"
	}
	f.Fix = fmt.Sprintf("set mmio_hole = %d in %s", min(largest, 2*roundUp(enough))/mib, g.Path)
	return e.ofGuest(g, f)
}
