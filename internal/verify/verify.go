// Package verify checks whether a guest really has its cards: by what the host and the
// guest's agent say while it runs, or by the output of CUDA's sample programs.
package verify

import (
	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/check"
	"github.com/pcipass/pcipass/pci"
)

// noter adds the checks of one code, and one function or none, to a report.
type noter struct {
	report *check.Results
	code   hv.Code
	device *pci.Address
}

func (n noter) note(status check.Status, fix, format string, words ...any) {
	*n.report = append(*n.report, check.New(n.code, n.device, status, format, words...).With(fix))
}
