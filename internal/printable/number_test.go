package printable

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSizesUseTheLargestUnitThatFits(t *testing.T) {
	for bytes, want := range map[uint64]string{0: "0 B", 100: "100 B", 1023: "1023 B", 1536: "1.5 KiB", 64 << 30: "64 GiB", 1 << 60: "1024 PiB"} {
		assert.Equal(t, want, Size(bytes))
		assert.Equal(t, want, PreciseSize(bytes))
	}
}

func TestPreciseSizeTellsACardsBARsFromAWindowOfAlmostTheirSize(t *testing.T) {
	const bars = 32<<30 + 32<<20
	assert.Equal(t, "32 GiB", Size(bars))
	assert.Equal(t, "32.03 GiB", PreciseSize(bars))
}
