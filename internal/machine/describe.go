package machine

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pcipass/pcipass/internal/boot"
	"github.com/pcipass/pcipass/internal/host/usage"
	"github.com/pcipass/pcipass/internal/inventory"
	"github.com/pcipass/pcipass/internal/plan"
	"github.com/pcipass/pcipass/pci"
)

// Profile is a close look at one function.
type Profile struct {
	*pci.Device
	pci.Details
	Use usage.Use
	// Obstacles would stand in the way of taking its card from the host.
	Obstacles []plan.Refusal
	// ByHand are the hand-made settings that keep it from the host at boot.
	ByHand []boot.Claim
}

// Profile looks closely at a function. The survey must cover its card and its group.
func (m *Machine) Profile(inv *inventory.Inventory, survey *usage.Survey, d *pci.Device) Profile {
	byHand := boot.ByHand(boot.Read(m.Host).Claims(), inv, d)
	return Profile{d, pci.ReadDetails(m.Host, d.Address), survey.Uses[d.Address], plan.Obstacles(inv, survey, d), byHand}
}

// Fact is one line of a profile, in words.
type Fact struct{ Label, Text string }

// Facts words a profile. What does not apply is left out.
func (p Profile) Facts(inv *inventory.Inventory) []Fact {
	var facts []Fact
	add := func(label, text string) {
		if text != "" {
			facts = append(facts, Fact{label, text})
		}
	}
	// shown leaves out what a listing does not tell.
	shown := func(told bool, text string) string {
		if !told && inv.Source.Kind == inventory.Listing {
			return ""
		}
		return text
	}
	add("Ids", shown(p.Model.Known(), p.Model.String()+shown(p.Subsystem.Known(), ", subsystem "+p.Subsystem.String())))
	add("Class", strings.TrimSpace(fmt.Sprintf("%s [%s]", p.ClassName, p.Class)))
	add("Driver", shown(inv.Source.Drivers, cmp.Or(p.Driver, "none")))
	add("Owner", shown(inv.Reserved(p.Device), inv.Ownership(p.Device)))
	if inv.ReservedAtBoot(p.Device) {
		add("At boot", "reserved for guests, by pcipass")
	}
	for _, c := range p.ByHand {
		add("At boot", fmt.Sprintf("claimed by hand for %s: %s in %s", c.Module, c.Text, c.Place))
	}
	if p.BootDisplay {
		add("Display", "the host boots on it")
	}
	add("Card", othersText("with ", p.Card, p.Device))
	add("Group", shown(p.Group != nil, p.groupText()))
	add("Path", addressesText(p.Bridges(), " > "))
	if p.NUMANode != pci.NoNode {
		add("NUMA", fmt.Sprintf("node %d", p.NUMANode))
	}
	add("Link", p.linkText())
	add("Reset", shown(inv.Source.Resets, p.resetText()))
	add("BARs", p.barsText())
	add("SR-IOV", p.sriovText())
	return append(facts, behind(p.Use)...)
}

func addressesText(devices []*pci.Device, separator string) string {
	var words []string
	for _, d := range devices {
		words = append(words, d.Address.Short())
	}
	return strings.Join(words, separator)
}

func othersText(prefix string, devices []*pci.Device, self *pci.Device) string {
	var others []*pci.Device
	for _, d := range devices {
		if d != self {
			others = append(others, d)
		}
	}
	if len(others) == 0 {
		return ""
	}
	return prefix + addressesText(others, ", ")
}

func (p Profile) groupText() string {
	if p.Group == nil {
		return "none"
	}
	text := fmt.Sprint(p.Group.ID)
	if p.Group.Estimated {
		text += " (estimated)"
	}
	return text + cmp.Or(othersText(", with ", p.Group.Devices, p.Device), ", alone")
}

func (p Profile) linkText() string {
	switch {
	case p.Asleep:
		return "not read: the device is asleep"
	case !p.Link.Known():
		return ""
	case p.MaxLink.Known() && p.MaxLink != p.Link:
		return fmt.Sprintf("%s (can do %s)", p.Link, p.MaxLink)
	}
	return p.Link.String()
}

func (p Profile) resetText() string {
	switch {
	case len(p.ResetMethods) > 0:
		return strings.Join(p.ResetMethods, ", ")
	case p.Resettable:
		return "yes"
	}
	return "none of its own"
}

func (p Profile) barsText() string {
	var words []string
	for _, bar := range p.BARs {
		word := fmt.Sprintf("%d: %s", bar.Index, Size(bar.Size))
		if bar.IO {
			word = fmt.Sprintf("%d: %d ports", bar.Index, bar.Size)
		}
		words = append(words, word)
	}
	return strings.Join(words, ", ")
}

func (p Profile) sriovText() string {
	switch {
	case p.PF != nil:
		return "a virtual function of " + p.PF.Address.Short()
	case p.TotalVFs > 0:
		return fmt.Sprintf("%d of %d virtual functions on", len(p.VFs), p.TotalVFs)
	}
	return ""
}

func behind(use usage.Use) []Fact {
	var facts []Fact
	busy := func(name string, phrases []string) string {
		if len(phrases) == 0 {
			return name + ", not in use"
		}
		return name + ": " + strings.Join(phrases, "; ")
	}
	for _, disk := range use.Disks {
		facts = append(facts, Fact{"Disk", busy(fmt.Sprintf("%s (%s)", disk.Name, strings.TrimSpace(disk.Model+" "+Size(disk.Size))), disk.Busy)})
	}
	for _, link := range use.Interfaces {
		facts = append(facts, Fact{"Network", busy(link.Name, link.Busy)})
	}
	for _, device := range use.USB {
		facts = append(facts, Fact{"USB", strings.TrimSpace(device.Name + " [" + device.ID + "]")})
	}
	if len(use.Monitors) > 0 {
		facts = append(facts, Fact{"Monitors", strings.Join(use.Monitors, ", ")})
	}
	if len(use.Nodes) > 0 {
		facts = append(facts, Fact{"Nodes", strings.Join(use.Nodes, ", ")})
	}
	return facts
}

// Size gives a number of bytes in the largest binary unit that fits.
func Size(bytes uint64) string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"}
	size := float64(bytes)
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", size), ".0") + " " + units[0]
}
