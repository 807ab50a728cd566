package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/pcipass/pcipass/hv"
)

// A change that went through while standard output failed ends with these. Exit code 1 would say that it was rolled back.
const (
	exitOutputLost         = 6
	codeOutputLost hv.Code = "output-lost"
)

// checkedWriter remembers its first error, so that the code that prints need not stop for one.
type checkedWriter struct {
	io.Writer
	err error
}

func (w *checkedWriter) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	if w.err == nil {
		w.err = err
	}
	return n, err
}

// exit reports how a command has ended, and returns its exit code.
func (a *app) exit(err error) int {
	if lost := a.stdout.err; lost != nil && (err == nil || errors.Is(err, errFound) || errors.Is(err, lost)) {
		err, a.json = fmt.Errorf("cannot write to standard output: %w", lost), false
		if a.changed {
			a.say(a.Err, red, "error: "+withCode(err.Error(), codeOutputLost))
			a.say(a.Err, plain, "The change was made all the same.")
			return exitOutputLost
		}
	}
	if err == nil {
		return 0
	}
	return a.fail(err)
}
