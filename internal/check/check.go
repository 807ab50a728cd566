// Package check holds the results that the test and verify commands report.
package check

import (
	"fmt"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/pci"
)

// Status is how a check ended.
type Status string

// The statuses.
const (
	Passed     Status = "passed"
	Warning    Status = "warning"
	Failed     Status = "failed"
	NotChecked Status = "not checked"
)

// Result is what one check found. Its JSON is that of verify; test has other keys.
type Result struct {
	Code   hv.Code `json:"code"`
	Status Status  `json:"result"`
	// Device is nil for a check of the guest or the host.
	Device   *pci.Address `json:"device"`
	Message  string       `json:"message"`
	Evidence []string     `json:"evidence,omitempty"`
	// Fix is set for each failure, and wherever else something can be done.
	Fix string `json:"fix,omitempty"`
}

// New makes a result with a formatted message.
func New(code hv.Code, device *pci.Address, status Status, format string, words ...any) Result {
	return Result{Code: code, Status: status, Device: device, Message: fmt.Sprintf(format, words...)}
}

// With adds a fix, and any evidence.
func (r Result) With(fix string, evidence ...string) Result {
	r.Fix, r.Evidence = fix, evidence
	return r
}

// Results lists checks in the order in which they were made.
type Results []Result

// Count tells how many checks ended so.
func (all Results) Count(status Status) (n int) {
	for _, r := range all {
		if r.Status == status {
			n++
		}
	}
	return n
}

// Has reports whether any check ended so.
func (all Results) Has(status Status) bool { return all.Count(status) > 0 }
