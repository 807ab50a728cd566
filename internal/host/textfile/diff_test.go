package textfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/pcipass/pcipass/internal/testutil/rapidseed"
)

func TestPasswordsAreHiddenAndTheRestIsKept(t *testing.T) {
	for text, want := range map[string]string{
		`<graphics passwd='a b"' port='1'/>`: `<graphics passwd='***' port='1'/>`,
		`vncpasswd = "a'b"; vnc = 1`:         `vncpasswd = '***'; vnc = 1`,
		`vfb = ['vncpasswd=abc,vnc=1']`:      `vfb = ['vncpasswd='***',vnc=1']`,
		`SpicePassword += u'a\'b' # c`:       `SpicePassword += '***' # c`,
		`vncpasswd = """a b"""`:              `vncpasswd = '***'`,
		"vncpasswd = 'a b\r\npci = ['c']":    "vncpasswd = '***'\r\npci = ['c']",
		"extra = 'ro' # see /etc/passwd":     "extra = 'ro' # see /etc/passwd",
	} {
		assert.Equal(t, want, Redact(text))
	}
}

func TestADiffIsHunksWithoutPasswordsOrCarriageReturns(t *testing.T) {
	before := "a\r\nb\r\nvncpasswd = 'secret'\r\nc\r\n"
	assert.Equal(t, "@@ -3,2 +3,3 @@\n vncpasswd = '***'\n c\n+d", Diff([]byte(before), []byte(before+"d\r\n")))
	assert.Equal(t, "@@ -0,0 +1 @@\n+a", Diff(nil, []byte("a\n")))
	assert.Empty(t, Diff([]byte(before), []byte(before)))
}

func TestLinesMergesWhatDoesNotCollide(t *testing.T) {
	const conflict = "conflict"
	for name, c := range map[string]struct{ before, after, current, want string }{
		"far apart":                     {"a\nb\nc\n", "a\nb\nc\nx\n", "A\nb\nc\n", "A\nb\nc\nx\n"},
		"ours is there":                 {"a\nb\nc\n", "a\nb\nc\nx\n", "A\nb\nc\nx\n", "A\nb\nc\nx\n"},
		"theirs follows what we drop":   {"a\nx\n", "a\n", "a\nx\ny\n", "a\ny\n"},
		"neighbouring lines":            {"a\nb\n", "a\nB\n", "A\nb\n", "A\nB\n"},
		"nothing is left":               {"a\nb\n", "a\n", "b\n", ""},
		"the same line":                 {"a\n", "b\n", "c\n", conflict},
		"the same place":                {"a\n", "a\nb\n", "a\nc\n", conflict},
		"inside what they deleted":      {"a\nb\n", "a\nx\nb\n", "", conflict},
		"ours would join their line":    {"a\n", "a\nx\n", "a", conflict},
		"theirs would join our line":    {"a\n", "b", "a\ny\n", conflict},
		"ours would be there two times": {"a\n", "a\nx\n", "A\nx\n", conflict},
	} {
		merged, err := Lines([]byte(c.before), []byte(c.after), []byte(c.current))
		if c.want == conflict {
			require.ErrorContains(t, err, "the same lines have changed", "%s: %q", name, merged)
			continue
		}
		require.NoError(t, err, name)
		assert.Equal(t, []byte(c.want), merged, name)
	}
}

func TestChangesToSeparatePartsMergeAndUndo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		part := func(name string) string {
			var lines []string
			for _, n := range rapid.SliceOfNDistinct(rapid.IntRange(0, 5), 0, 4, rapid.ID).Draw(t, name) {
				lines = append(lines, fmt.Sprintf("%s %d\n", name, n))
			}
			slices.Sort(lines)
			return strings.Join(lines, "")
		}
		old, ours, base, theirs := part("ours"), part("ours"), part("theirs"), part("theirs")
		above := rapid.Bool().Draw(t, "above")
		text := func(a, b string) []byte {
			if above {
				a, b = b, a
			}
			return []byte(a + "between\n" + b)
		}
		merged, err := Lines(text(old, base), text(ours, base), text(old, theirs))
		require.NoError(t, err)
		require.Equal(t, text(ours, theirs), merged)
		undone, err := Lines(text(ours, base), text(old, base), merged)
		require.NoError(t, err)
		require.Equal(t, text(old, theirs), undone)
	})
}
