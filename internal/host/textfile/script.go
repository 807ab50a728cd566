package textfile

import (
	"context"
	"fmt"

	"github.com/pcipass/pcipass/hv"
)

// KindScript is Kind for a file that others run, such as a hook.
const KindScript hv.Kind = "script"

// ScriptRunner runs KindScript steps.
type ScriptRunner struct{ Host hv.Host }

// Runnable reports whether a file is there and may be run.
func Runnable(h hv.Host, name string) bool {
	info, err := h.Stat(name)
	return err == nil && info.Mode&0o100 != 0
}

// Rebase implements hv.Runner. A script that has its text but cannot be run is still to be written.
func (r ScriptRunner) Rebase(ctx context.Context, s hv.Step) (hv.Step, error) {
	s, err := Runner{Host: r.Host}.Rebase(ctx, s)
	if err == nil && s.Idle() && s.After != nil && !Runnable(r.Host, s.Target) {
		s.Before = nil
	}
	return s, err
}

// Run implements hv.Runner.
func (r ScriptRunner) Run(ctx context.Context, s hv.Step) error {
	if err := (Runner{Host: r.Host}).Run(ctx, s); err != nil || s.After == nil {
		return err
	}
	if err := r.Host.Chmod(s.Target, 0o755); err != nil {
		return fmt.Errorf("cannot make %s executable: %w", s.Target, err)
	}
	return nil
}
