package tui_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/pcipass/pcipass/hv/hosttest"
	"github.com/pcipass/pcipass/kvm"
	"github.com/pcipass/pcipass/tui"
)

// Open the UI on a simulated host, and press q.
func ExampleRun() {
	host, err := hosttest.New("desktop")
	if err != nil {
		log.Panic(err)
	}
	defer host.Close()
	machine := host.Machine(kvm.Backend(host, "", host.Libvirt))

	err = tui.Run(context.Background(), machine, tui.Options{In: strings.NewReader("q"), Out: io.Discard})
	fmt.Println(err)
	// Output: <nil>
}
