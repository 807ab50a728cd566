// Package rapidseed makes property tests repeatable. One test file of each package that uses rapid imports it for that effect.
package rapidseed

import (
	"errors"
	"flag"

	_ "pgregory.net/rapid" // defines the flags
)

// The command line is parsed later, so -rapid.seed still wins.
func init() {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
}
