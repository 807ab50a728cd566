package kvm

import (
	"context"

	"github.com/pcipass/pcipass/hv"
)

// Conn is the part of libvirt's API that pcipass uses. Each call gives up when
// its context ends.
type Conn interface {
	// Domains lists the defined and the running domains.
	Domains(ctx context.Context) ([]Domain, error)
	// StoredXML is a persistent domain's config for its next start. On a
	// read-write connection it includes the passwords.
	StoredXML(ctx context.Context, name string) (string, error)
	// LiveXML describes an active domain as it runs.
	LiveXML(ctx context.Context, name string) (string, error)
	// Define stores a domain's config.
	Define(ctx context.Context, xml string) error
	// Attach hot-plugs a device, and leaves the stored config alone.
	Attach(ctx context.Context, name, deviceXML string) error
	// Detach asks the guest to give a device up, and leaves the stored config
	// alone. It may return success before the guest has done so.
	Detach(ctx context.Context, name, deviceXML string) error
	Close() error
}

// Domain is an entry in libvirt's list.
type Domain struct {
	Name       string
	State      hv.State
	Persistent bool
	Autostart  bool
	// ManagedSave says that its next start resumes it from a saved state.
	ManagedSave bool
}
