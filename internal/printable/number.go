package printable

import (
	"strconv"
	"strings"
)

// Size gives a number of bytes in the largest binary unit that fits, with at most one decimal.
func Size(bytes uint64) string { return size(bytes, 1) }

// PreciseSize is Size with at most two decimals, for a size that is compared with a limit close to it.
func PreciseSize(bytes uint64) string { return size(bytes, 2) }

func size(bytes uint64, decimals int) string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"}
	n := float64(bytes)
	for n >= 1024 && len(units) > 1 {
		n, units = n/1024, units[1:]
	}
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(n, 'f', decimals, 64), "0"), ".") + " " + units[0]
}

// Count gives "1 card" or "2 cards". The noun must take a plain s.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
