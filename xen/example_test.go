package xen_test

import (
	"context"
	"fmt"
	"log"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/hv/hosttest"
	"github.com/pcipass/pcipass/pci"
	"github.com/pcipass/pcipass/xen"
)

// Plan to list a card in a guest's config. Nothing changes until the steps are run.
func ExampleBackend() {
	host, err := hosttest.New("dom0") // a simulated hv.Host
	if err != nil {
		log.Panic(err)
	}
	defer host.Close()
	backend := xen.Backend(host)

	bus, err := pci.Read(host)
	if err != nil {
		log.Panic(err)
	}
	card := bus.Device(pci.MustParseAddress("01:00.0")).Card
	xl := backend.Toolstacks[0]
	guests, err := xl.Guests(context.Background(), bus)
	if err != nil {
		log.Panic(err)
	}
	steps, err := xl.Add(guests[0], [][]*pci.Device{card}, hv.Options{})
	if err != nil {
		log.Panic(err)
	}
	for _, step := range steps {
		fmt.Printf("%s: %s\n", step.Target, step.Summary)
	}
	// Output:
	// /etc/xen/vm01.cfg: add 2 PCI devices
}
