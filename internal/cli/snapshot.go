package cli

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pcipass/pcipass/internal/doctor"
	"github.com/pcipass/pcipass/internal/host/usage"
	"github.com/pcipass/pcipass/internal/inventory"
	"github.com/pcipass/pcipass/internal/machine"
	"github.com/pcipass/pcipass/internal/outfile"
	"github.com/pcipass/pcipass/internal/printable"
	"github.com/pcipass/pcipass/internal/snapshot"
	"github.com/pcipass/pcipass/pci"
)

func init() { register(groupOther, (*app).snapshotCommand) }

// snapshotReaders read, after the inventory, all that a command may want of a
// snapshot. What they read is recorded, and what they find is not needed.
var snapshotReaders = []func(context.Context, *machine.Machine, *inventory.Inventory){
	func(_ context.Context, m *machine.Machine, inv *inventory.Inventory) {
		survey := usage.ReadWithGuests(m.Host, inv.Bus.Devices, inv.Guests)
		for _, d := range inv.Bus.Devices {
			m.Profile(inv, survey, d)
		}
	},
	examineEachModel,
	// For the person who reads the bug report.
	func(_ context.Context, m *machine.Machine, _ *inventory.Inventory) {
		for _, name := range []string{"/proc/cmdline", "/proc/modules", "/etc/os-release", "/sys/class/dmi/id/sys_vendor", "/sys/class/dmi/id/product_name"} {
			_, _ = m.Host.ReadFile(name)
		}
	},
}

// examineEachModel runs doctor, and then doctor DEV, which looks at more, for as long as there is time.
func examineEachModel(ctx context.Context, m *machine.Machine, inv *inventory.Inventory) {
	_, _ = doctor.Examine(ctx, m, inv, nil)
	seen := map[pci.Model]bool{}
	for _, d := range inv.Bus.Devices {
		if only, err := pci.ParseSelector(d.Model.String()); err == nil && !seen[d.Model] && !d.Class.Bridge() && ctx.Err() == nil {
			seen[d.Model] = true
			_, _ = doctor.Examine(ctx, m, inv, &only)
		}
	}
}

// checkFrom refuses the command that reads the journal, which is no part of a snapshot.
func (a *app) checkFrom(cmd *cobra.Command) error {
	if a.target.From != "" && cmd.Name() == "history" {
		return usageError("a snapshot or a listing has no history", "run `pcipass history` on that host")
	}
	return nil
}

func (a *app) snapshotCommand() *cobra.Command {
	var file string
	var force bool
	cmd := &cobra.Command{
		Use: "snapshot", Short: "Describe this host in one file, without its secrets, for a bug report", Args: takes(0, 0),
		Example: "  sudo pcipass snapshot -o host.json\n  pcipass --from host.json list",
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch err := outfile.Check(file, force); {
			case a.dryRun:
				return errNoDryRun
			case a.target.From != "":
				return usageError("a snapshot is taken of a host, not of a file", "leave --from out")
			case file != "-" && err != nil:
				return err
			}
			data, err := a.takeSnapshot(cmd.Context())
			if err != nil {
				return err
			}
			if file == "-" {
				_, err = a.Out.Write(data)
				return err
			}
			return a.saveSnapshot(file, data, force)
		},
	}
	cmd.Flags().StringVarP(&file, "output", "o", "-", "write to `FILE`, packed if it ends in .gz; - is standard output")
	cmd.Flags().BoolVar(&force, "force", false, "replace a FILE that exists")
	return cmd
}

func (a *app) takeSnapshot(ctx context.Context) (data []byte, err error) {
	a.target.Recorder = snapshot.NewRecorder()
	err = a.look(ctx, func(m *machine.Machine, inv *inventory.Inventory) error {
		for _, read := range snapshotReaders {
			ctx, cancel := context.WithTimeout(ctx, m.Timeout)
			read(ctx, m, inv)
			cancel()
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if !inv.Privileged {
			a.warn([]inventory.Notice{{
				Code: machine.CodeNotRoot, Message: "without root, the snapshot lacks some processes, guests and registers", Hint: "run it with sudo",
			}})
		}
		data, err = a.target.Recorder.Finish(inv, m.Simulated)
		return err
	})
	return data, err
}

func (a *app) saveSnapshot(file string, data []byte, force bool) error {
	if strings.HasSuffix(file, ".gz") {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, err := packer.Write(data)
		if err = errors.Join(err, packer.Close()); err != nil {
			return err
		}
		data = packed.Bytes()
	}
	switch err := outfile.Write(file, "the snapshot", data, force); {
	case err != nil:
		return err
	case a.json:
		return a.emit(struct {
			envelope
			File string `json:"file"`
		}{a.envelope(), file})
	}
	a.say(a.Out, plain, fmt.Sprintf("Wrote %s (%s). It keeps the names of the host, its guests and its mounts: look it over before you share it.",
		printable.Line(file), machine.Size(uint64(len(data)))))
	return nil
}

// parseFrom refuses the empty name of an unset shell variable, which would choose the real host.
func parseFrom(name string) (string, error) {
	if name == "" {
		return "", errors.New("it must name a file, or be - for standard input")
	}
	return name, nil
}
