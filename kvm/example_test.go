package kvm_test

import (
	"context"
	"fmt"
	"log"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/hv/hosttest"
	"github.com/pcipass/pcipass/kvm"
	"github.com/pcipass/pcipass/pci"
)

// Plan to take a card from its host drivers. Nothing changes until the steps are run.
func ExampleBackend() {
	host, err := hosttest.New("desktop") // a simulated hv.Host
	if err != nil {
		log.Panic(err)
	}
	defer host.Close()
	backend := kvm.Backend(host, "", host.Libvirt) // on a real host, kvm.Dial

	bus, err := pci.Read(host)
	if err != nil {
		log.Panic(err)
	}
	card := bus.Device(pci.MustParseAddress("01:00.0")).Card
	binder, err := backend.Stub.Survey(context.Background(), card)
	if err != nil {
		log.Panic(err)
	}
	steps, err := binder.Take(card, hv.Options{})
	if err != nil {
		log.Panic(err)
	}
	for _, step := range steps {
		if step.Unbinds {
			fmt.Println(step.Label(), step.Summary)
		}
	}
	// Output:
	// 0000:01:00.0 nvidia → vfio-pci
	// 0000:01:00.1 snd_hda_intel → vfio-pci
}
