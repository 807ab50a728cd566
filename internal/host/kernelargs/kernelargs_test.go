package kernelargs

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/pcipass/pcipass/internal/testutil/rapidseed"
)

func TestSplitTakesQuotesAroundAValueOrAWholeWord(t *testing.T) {
	assert.Equal(t, []string{"ro", "acpi_osi=!Windows 2015", "dyndbg=module a iommu=off"},
		Split("ro \"acpi_osi=!Windows 2015\"\tdyndbg=\"module a iommu=off\" -- single\n"))
}

func TestSplitUndoesJoin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.StringMatching(`[ab= \t!']{0,6}`), 1, 5).Draw(t, "words")
		require.Equal(t, words, Split(Join(words)))
	})
}

func TestJoinLeavesQuotedWordsAlone(t *testing.T) {
	assert.Equal(t, `"a=b c" d="e f"`, Join([]string{`"a=b c"`, `d="e f"`}))
}
