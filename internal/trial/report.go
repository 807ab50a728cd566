package trial

import (
	"fmt"
	"slices"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/host/driver"
	"github.com/pcipass/pcipass/pci"
)

// Status is how a check ended.
type Status string

// The statuses.
const (
	Passed     Status = "passed"
	Failed     Status = "failed"
	NotChecked Status = "not checked"
)

// The codes of the checks.
const (
	codeBoot       hv.Code = "guest-boots"
	codeIDs        hv.Code = "ids"
	codeBARSize    hv.Code = "bar-size"
	codeBARRead    hv.Code = "bar-read"
	codeROM        hv.Code = "rom"
	codeReset      hv.Code = "reset"
	codeIOMMU      hv.Code = "iommu-faults"
	codeAER        hv.Code = "aer-errors"
	codeHostDriver hv.Code = "host-driver"
)

// Check is one line of a report.
type Check struct {
	Code   hv.Code
	Status Status
	// Device is nil for a check of the guest or the host.
	Device   *pci.Address
	Message  string
	Evidence []string
	// Cure is set for each failure, and wherever else something can be done.
	Cure string
}

func check(code hv.Code, d *pci.Device, status Status, format string, words ...any) Check {
	c := Check{Code: code, Status: status, Message: fmt.Sprintf(format, words...)}
	if d != nil {
		c.Device = &d.Address
	}
	return c
}

func (c Check) with(cure string, evidence ...string) Check {
	c.Cure, c.Evidence = cure, evidence
	return c
}

// Report is what a test found.
type Report struct {
	Checks []Check
	// Simulated says that no real guest ran.
	Simulated bool
}

func (r *Report) count(s Status) (n int) {
	for _, c := range r.Checks {
		if c.Status == s {
			n++
		}
	}
	return n
}

// Passed reports whether no check failed.
func (r *Report) Passed() bool { return r.count(Failed) == 0 }

// Verdict sums the checks up in a line.
func (r *Report) Verdict() string {
	word := "passed"
	if !r.Passed() {
		word = "failed"
	}
	return fmt.Sprintf("The test %s: %d passed, %d failed, %d not checked.", word, r.count(Passed), r.count(Failed), r.count(NotChecked))
}

// Limits says what the verdict does not show.
func (r *Report) Limits() string {
	if r.Simulated {
		return "The guest was simulated, so this says nothing of any real card."
	}
	return "Not tried: the card's own driver, DMA, interrupts and its picture."
}

// Report judges a test whose steps have been taken back. It is nil if the test never came to a guest.
func (t *Trial) Report(iommu hv.IOMMU, simulated bool) *Report {
	if len(t.visits) == 0 {
		return nil
	}
	first := t.inside(t.visits[0])
	return &Report{
		Simulated: simulated,
		Checks:    slices.Concat(first, []Check{t.reset(first), t.iommuFaults(iommu), t.aerErrors()}, t.hostDrivers()),
	}
}

const resetCure = "the card may stay dead until the host is powered off and on; `pcipass doctor` tells of known reset bugs and their cures"

// reset compares the second boot with the first.
func (t *Trial) reset(first []Check) Check {
	if len(t.visits) < 2 {
		return check(codeReset, nil, NotChecked, "there was no second boot, since the first did not get to the card")
	}
	second := t.inside(t.visits[1])
	var worse []string
	for _, c := range second {
		known := slices.ContainsFunc(first, func(earlier Check) bool { return earlier.Message == c.Message && earlier.Place() == c.Place() })
		if c.Status != Passed && !known {
			worse = slices.Concat(worse, []string{c.Place() + ": " + c.Message}, c.Evidence)
		}
	}
	if len(worse) > 0 {
		return check(codeReset, nil, Failed, "a second guest did not find the card as the first did").with(resetCure, worse...)
	}
	return check(codeReset, nil, Passed, "a second guest found the card as the first did")
}

// Place is the function that a check is about, or else "guest" or "host".
func (c Check) Place() string {
	switch {
	case c.Device != nil:
		return c.Device.Short()
	case c.Code == codeBoot || c.Code == codeReset:
		return "guest"
	}
	return "host"
}

func (t *Trial) hostDrivers() []Check {
	var checks []Check
	for _, d := range t.devices {
		var c Check
		switch now := driver.Of(t.lab.Host, d.Address); {
		case now != d.Driver:
			c = check(codeHostDriver, d, Failed, "it had %s before the test, and has %s now", driver.Describe(d.Driver), driver.Describe(now)).
				with("`dmesg` says why; run `pcipass recover` if the test is unfinished, or else reboot the host")
		case pci.ReadHealth(t.lab.Host, d).Silent:
			c = check(codeHostDriver, d, Failed, "it no longer answers the host: its configuration space reads as all ones").with(resetCure)
		case now == "" || t.lab.Backend.Stub.Holds(now):
			c = check(codeHostDriver, d, NotChecked, "no host driver had it, and it stays with %s", driver.Describe(now))
		default:
			c = check(codeHostDriver, d, Passed, "%s took it back", now)
		}
		checks = append(checks, c)
	}
	return checks
}
