package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pcipass/pcipass/internal/host/usage"
	"github.com/pcipass/pcipass/internal/inventory"
	"github.com/pcipass/pcipass/internal/machine"
	"github.com/pcipass/pcipass/internal/plan"
	"github.com/pcipass/pcipass/internal/printable"
	"github.com/pcipass/pcipass/pci"
)

func init() { register(groupLook, (*app).showCommand) }

func (a *app) showCommand() *cobra.Command {
	return &cobra.Command{
		Use: "show DEV", Short: "Show a device, what is behind it, and what would keep it with the host", Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			selectors, err := parseSelectors(args)
			if err != nil {
				return err
			}
			return a.look(cmd.Context(), func(m *machine.Machine, inv *inventory.Inventory) error {
				return a.show(m, inv, selectors[0])
			})
		},
	}
}

func (a *app) show(m *machine.Machine, inv *inventory.Inventory, s pci.Selector) error {
	devices, err := inv.Select(s)
	if err != nil {
		return err
	}
	survey := usage.ReadWithGuests(m.Host, inv.Bus.Devices, inv.Guests)
	list := []profileJSON{}
	for i, d := range devices {
		p := m.Profile(inv, survey, d)
		if list = append(list, newProfileJSON(inv, p)); a.json {
			continue
		}
		if i > 0 {
			a.say(a.Out, plain, "")
		}
		a.say(a.Out, bold, d.Address.String()+"  "+d.Name())
		for _, fact := range p.Facts(inv) {
			a.say(a.Out, plain, fmt.Sprintf("  %-9s %s", fact.Label, printable.Line(fact.Text)))
		}
		// The obstacles are the card's, so they are told once.
		if !slices.ContainsFunc(devices[:i], func(told *pci.Device) bool { return slices.Contains(d.Card, told) }) {
			for _, r := range p.Obstacles {
				a.say(a.Out, yellow, fmt.Sprintf("  %-9s %s", "Obstacle", indent(withCode(r.Message, r.Code), "            ")))
			}
		}
	}
	if !a.json {
		return nil
	}
	return a.emit(struct {
		hostJSON
		Devices []profileJSON `json:"devices"`
	}{a.hostJSON(m, inv), list})
}

type profileJSON struct {
	deviceJSON
	SubsystemVendorID *pci.ID         `json:"subsystem_vendor_id"`
	SubsystemDeviceID *pci.ID         `json:"subsystem_device_id"`
	Card              []pci.Address   `json:"card"`
	Bridges           []pci.Address   `json:"bridges"`
	Asleep            bool            `json:"asleep"`
	Link              *linkJSON       `json:"link"`
	MaxLink           *linkJSON       `json:"max_link"`
	Resettable        bool            `json:"resettable"`
	ResetMethods      []string        `json:"reset_methods"`
	BARs              []barJSON       `json:"bars"`
	TotalVFs          int             `json:"total_vfs"`
	VFs               []pci.Address   `json:"vfs"`
	PF                *pci.Address    `json:"pf"`
	Disks             []diskJSON      `json:"disks"`
	Interfaces        []interfaceJSON `json:"interfaces"`
	USB               []usbJSON       `json:"usb"`
	Monitors          []string        `json:"monitors"`
	Nodes             []string        `json:"nodes"`
	Obstacles         []plan.Refusal  `json:"obstacles"`
}

type linkJSON struct {
	GTs   float64 `json:"gt_per_s"`
	Width int     `json:"width"`
}

type barJSON struct {
	Index        int    `json:"index"`
	Size         uint64 `json:"size"`
	IO           bool   `json:"io"`
	Prefetchable bool   `json:"prefetchable"`
}

type diskJSON struct {
	Name  string   `json:"name"`
	Model *string  `json:"model"`
	Size  uint64   `json:"size"`
	Busy  []string `json:"busy"`
}

type interfaceJSON struct {
	Name string   `json:"name"`
	Busy []string `json:"busy"`
}

type usbJSON struct {
	ID   string  `json:"id"`
	Name *string `json:"name"`
}

func newProfileJSON(inv *inventory.Inventory, p machine.Profile) profileJSON {
	j := profileJSON{
		deviceJSON: newDeviceJSON(inv, p.Device, p.ByHand), Card: pci.Addresses(p.Card), Bridges: pci.Addresses(p.Bridges()),
		Asleep: p.Asleep, Link: orNull(linkJSON(p.Link)), MaxLink: orNull(linkJSON(p.MaxLink)),
		Resettable: p.Resettable, ResetMethods: orEmpty(p.ResetMethods), TotalVFs: p.TotalVFs, VFs: pci.Addresses(p.VFs),
		Monitors: orEmpty(p.Use.Monitors), Nodes: orEmpty(p.Use.Nodes), Obstacles: orEmpty(p.Obstacles),
		BARs:  mapped(p.BARs, func(b pci.BAR) barJSON { return barJSON{b.Index, b.Size, b.IO, b.Prefetchable} }),
		Disks: mapped(p.Use.Disks, func(d usage.Disk) diskJSON { return diskJSON{d.Name, orNull(d.Model), d.Size, orEmpty(d.Busy)} }),
		USB:   mapped(p.Use.USB, func(u usage.USBDevice) usbJSON { return usbJSON{u.ID, orNull(u.Name)} }),
		Interfaces: mapped(p.Use.Interfaces, func(i usage.Interface) interfaceJSON {
			return interfaceJSON{i.Name, orEmpty(i.Busy)}
		}),
	}
	if p.Subsystem.Known() {
		j.SubsystemVendorID, j.SubsystemDeviceID = &p.Subsystem.Vendor, &p.Subsystem.Product
	}
	if p.PF != nil {
		j.PF = &p.PF.Address
	}
	return j
}
