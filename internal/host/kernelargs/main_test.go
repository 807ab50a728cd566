package kernelargs

import (
	"errors"
	"flag"
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	// The command line is parsed later, so -rapid.seed still wins.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}
