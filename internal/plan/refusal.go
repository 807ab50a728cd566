package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/inventory"
	"github.com/pcipass/pcipass/pci"
)

// The codes of refusals, beside hv.CodeNotHotpluggable.
const (
	CodeNoIOMMU                   = inventory.NoticeNoIOMMU
	CodeHostDisk          hv.Code = "host-disk"
	CodeBootDisk          hv.Code = "boot-disk"
	CodeGuestDisk         hv.Code = "guest-disk"
	CodeHostNetwork       hv.Code = "host-network"
	CodeHostInput         hv.Code = "host-input"
	CodeGroupShared       hv.Code = "group-shared"
	CodeBootDisplay       hv.Code = "boot-display"
	CodeInUse             hv.Code = "in-use"
	CodeAssignedElsewhere hv.Code = "assigned-elsewhere"
	CodeManagedElsewhere  hv.Code = "managed-elsewhere"
	CodeNVLinkFabric      hv.Code = "nvlink-fabric"
	CodeBridge            hv.Code = "bridge"
	CodeVFsEnabled        hv.Code = "vfs-enabled"
	CodeLocked            hv.Code = "locked"
)

type rule struct {
	code      hv.Code
	allowable bool
}

// rules is in the order in which refusals are reported.
var rules = []rule{
	{CodeNoIOMMU, true},
	{CodeHostDisk, false},
	{CodeBootDisk, true},
	{CodeGuestDisk, true},
	{CodeHostNetwork, true},
	{CodeHostInput, true},
	{CodeGroupShared, true},
	{CodeBootDisplay, true},
	{CodeInUse, false},
	{CodeAssignedElsewhere, true},
	{CodeManagedElsewhere, true},
	{CodeNVLinkFabric, true},
	{CodeBridge, false},
	{CodeVFsEnabled, false},
	{hv.CodeNotHotpluggable, false},
	{CodeLocked, false},
}

func rank(code hv.Code) int {
	return slices.IndexFunc(rules, func(r rule) bool { return r.code == code })
}

// Refusal is one reason why a change is unsafe.
type Refusal struct {
	Code hv.Code `json:"code"`
	// Device is nil when the reason lies in the host or the guest.
	Device *pci.Address `json:"device"`
	// Message gives the reason. Its later lines hold the evidence.
	Message string `json:"message"`
	Hint    string `json:"hint"`
	// Allowable says that --allow overrides it.
	Allowable bool `json:"allowable"`
}

// Refused is the error of a change that is unsafe. It has at least one refusal.
type Refused struct {
	// Summary may say what the refusals add up to.
	Summary  string
	Refusals []Refusal
}

func (e *Refused) Error() string {
	if e.Summary != "" {
		return e.Summary
	}
	return e.Refusals[0].Message
}

func refused(summary string, refusals []Refusal) *Refused {
	slices.SortStableFunc(refusals, func(a, b Refusal) int { return rank(a.Code) - rank(b.Code) })
	var distinct []Refusal
	for _, r := range refusals {
		if !slices.ContainsFunc(distinct, func(seen Refusal) bool { return seen.Message == r.Message }) {
			distinct = append(distinct, r)
		}
	}
	return &Refused{summary, distinct}
}

// refuse notes a reason that lies in a device or, with nil, elsewhere.
func (d *draft) refuse(code hv.Code, device *pci.Device, reason, hint string, evidence ...string) {
	r := Refusal{Code: code, Message: reason, Hint: hint, Allowable: rules[rank(code)].allowable}
	if code == CodeNoIOMMU {
		r.Allowable = d.Traits.WithoutIOMMU && (d.Guest == nil || d.Guest.Paravirtual)
	}
	if device != nil {
		r.Device, r.Message = &device.Address, inventory.Describe(device)+": "+reason
	}
	r.Message = strings.Join(append([]string{r.Message}, evidence...), "\n")
	if r.Allowable {
		r.Hint += fmt.Sprintf("; or accept it with --allow %s", code)
	}
	d.refusals = append(d.refusals, r)
}

// hotplug turns a toolstack's "cannot work" into a refusal, so that it is reported with the others.
func (d *draft) hotplug(steps []hv.Step, err error) ([]hv.Step, error) {
	if known, ok := errors.AsType[*hv.Error](err); ok && known.Code == hv.CodeNotHotpluggable {
		d.refuse(known.Code, nil, known.Message, known.Hint)
		return nil, nil
	}
	return steps, err
}

func (d *draft) allows(r Refusal) bool {
	return r.Allowable && slices.Contains(d.request.Allow, r.Code)
}

// onlyWarns reports whether a refusal is about holders, while nothing is unbound now.
func (d *draft) onlyWarns(r Refusal) bool {
	if r.Code != CodeInUse || d.request.Mode.takesNow() {
		return false
	}
	return d.request.Action != Move || !d.request.Live && r.Device != nil && d.HeldBy(*r.Device) == nil
}

// verdict returns the refusals that stand, or leaves them to the batch. Those that were allowed become warnings.
func (d *draft) verdict() error {
	var standing []Refusal
	for _, r := range refused("", d.refusals).Refusals {
		if d.allows(r) || d.onlyWarns(r) {
			d.warn(r.Code, r.Message, "")
		} else {
			standing = append(standing, r)
		}
	}
	if d.part != nil {
		d.part.standing = standing
	} else if len(standing) > 0 {
		return &Refused{Refusals: standing}
	}
	return nil
}
