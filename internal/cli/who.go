package cli

import (
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pcipass/pcipass/internal/host/driver"
	"github.com/pcipass/pcipass/internal/host/usage"
	"github.com/pcipass/pcipass/internal/inventory"
	"github.com/pcipass/pcipass/internal/machine"
	"github.com/pcipass/pcipass/pci"
)

func init() { register(groupLook, (*app).whoCommand) }

func (a *app) whoCommand() *cobra.Command {
	return &cobra.Command{
		Use: "who DEV", Short: "List the processes and kernel modules that hold a card", Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			selectors, err := parseSelectors(args)
			if err != nil {
				return err
			}
			return a.look(cmd.Context(), func(m *machine.Machine, inv *inventory.Inventory) error {
				return a.who(m, inv, selectors[0])
			})
		},
	}
}

type holderJSON struct {
	PID       int         `json:"pid"`
	Command   string      `json:"command"`
	Path      string      `json:"path"`
	Via       usage.Via   `json:"via"`
	Device    pci.Address `json:"device"`
	Shared    bool        `json:"shared"`
	User      *string     `json:"user"`
	Unit      *string     `json:"unit"`
	Container *string     `json:"container"`
	SlurmJob  *string     `json:"slurm_job"`
	Guest     *string     `json:"guest"`
	Cure      string      `json:"cure"`
}

func newHolderJSON(h usage.Holder) holderJSON {
	return holderJSON{
		h.PID, h.Command, h.Path, h.Via, h.Device, h.Shared,
		orNull(h.User), orNull(h.Unit), orNull(h.Container), orNull(h.SlurmJob), orNull(h.Guest), h.Cure(),
	}
}

// kernelHolderJSON is kept apart from holderJSON, whose every item has a process that a script may signal.
type kernelHolderJSON struct {
	Kind      driver.HolderKind `json:"kind"`
	Name      string            `json:"name"`
	Device    pci.Address       `json:"device"`
	OtherGPUs []pci.Address     `json:"other_gpus"`
	Cure      string            `json:"cure"`
}

func newKernelHolderJSON(h driver.Holder) kernelHolderJSON {
	return kernelHolderJSON{h.Kind, h.Name, h.Device, orEmpty(h.Others()), h.Fix()}
}

func kernelHolderRow(h driver.Holder) []string {
	return []string{"-", h.Name, "-", h.Device.String(), string(h.Kind), "-", "kernel"}
}

func (a *app) who(m *machine.Machine, inv *inventory.Inventory, s pci.Selector) error {
	devices, err := inv.Select(s)
	if err != nil {
		return err
	}
	holders, incomplete := m.Who(inv, devices)
	kernel := m.KernelHolders(devices)
	host := a.hostJSON(m, inv)
	if incomplete != nil {
		host.Warnings = append(host.Warnings, *incomplete)
		defer a.warn([]inventory.Notice{*incomplete})
	}
	guests := []string{}
	for _, d := range devices {
		if g := inv.HeldBy(d.Address); g != nil && !slices.Contains(guests, g.Name) {
			guests = append(guests, g.Name)
		}
	}
	if a.json {
		return a.emit(struct {
			hostJSON
			Holders  []holderJSON       `json:"holders"`
			Kernel   []kernelHolderJSON `json:"kernel_holders"`
			Guests   []string           `json:"guests"`
			Complete bool               `json:"complete"`
		}{host, mapped(holders, newHolderJSON), mapped(kernel, newKernelHolderJSON), guests, incomplete == nil})
	}
	a.table([]string{"PID", "COMMAND", "USER", "DEVICE", "VIA", "NODE", "PART OF"}, slices.Concat(mapped(holders, holderRow), mapped(kernel, kernelHolderRow)))
	blocking := slices.DeleteFunc(slices.Clone(holders), func(h usage.Holder) bool { return h.Shared })
	switch {
	case len(blocking) > 0:
		a.say(a.Err, plain, "hint: "+usage.Cures(blocking))
	case len(guests) > 0:
		a.say(a.Err, plain, "The running guest "+strings.Join(guests, ", ")+" has the card.")
	case len(kernel) > 0:
	case len(holders) > 0:
		a.say(a.Err, plain, "Only nodes that all cards share are held, which does not keep this card with the host.")
	case incomplete == nil:
		a.say(a.Err, plain, "No process has the card open or mapped.")
	}
	for _, fix := range slices.Compact(mapped(kernel, driver.Holder.Fix)) {
		a.say(a.Err, plain, "hint: "+fix)
	}
	return nil
}

func holderRow(h usage.Holder) []string {
	node, partOf := h.Path, h.Unit
	if h.Shared {
		node += " (shared)"
	}
	switch {
	case h.Guest != "":
		partOf = "guest " + h.Guest
	case h.SlurmJob != "":
		partOf = "Slurm job " + h.SlurmJob
	case h.Container != "":
		partOf = h.Container
	}
	return []string{strconv.Itoa(h.PID), h.Command, dash(h.User), h.Device.String(), string(h.Via), node, dash(partOf)}
}
