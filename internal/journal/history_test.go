package journal

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (b *bench) store(t *testing.T, id ID, text string) {
	require.NoError(t, b.makeDirs())
	require.NoError(t, os.WriteFile(b.path(finishedDir, id), []byte(text), 0o600))
}

func ended(undoes ID, outcome Outcome) string {
	return fmt.Sprintf("{\"version\":1,\"undoes\":%d}\n{\"outcome\":%q}\n", undoes, outcome)
}

func TestAChangeIsUndoneForAsLongAsItsUndoStands(t *testing.T) {
	b := newBench(t)
	for i, text := range []string{
		ended(0, Applied), ended(1, Applied), ended(2, Applied), ended(1, RolledBack), `{"version":1}` + "\n", `{"version":9}` + "\n",
	} {
		b.store(t, ID(i+1), text)
	}
	history, err := b.History()
	require.NoError(t, err)
	var got []string
	for _, e := range history {
		got = append(got, fmt.Sprintf("%s %s %s", e.ID, e.Outcome, e.UndoneBy))
	}
	assert.Equal(t, []string{"6 unreadable 0", "5 unreadable 0", "4 rolled back 0", "3 applied 0", "2 applied 3", "1 applied 0"}, got)
	assert.ErrorContains(t, history[0].Damage, "version 9")
}

func TestTheOldestEntriesGoWhenThereAreTooMany(t *testing.T) {
	b := newBench(t)
	b.crash(t, "a on")
	b.after = func(string) error { return nil }
	for id := ID(2); id <= maxEntries+5; id++ {
		b.store(t, id, ended(0, Applied))
	}
	id, err := b.apply(t.Context(), t)
	require.NoError(t, err)
	kept, err := b.list(finishedDir)
	require.NoError(t, err)
	require.Len(t, kept, maxEntries)
	assert.Equal(t, []ID{7, maxEntries + 6, id}, []ID{kept[0], id, kept[maxEntries-1]})
	assert.Equal(t, []ID{1}, b.Abandoned(), "an unfinished entry is never dropped")
}

func TestTheOldestEntriesGoWhenTheyAreTooLargeButNeverTheNewest(t *testing.T) {
	for size, want := range map[int64][]ID{maxBytes / 2: {3, 4}, maxBytes + 1: {4}} {
		b := newBench(t)
		for id := ID(1); id <= 4; id++ {
			b.store(t, id, "")
			require.NoError(t, os.Truncate(b.path(finishedDir, id), size))
		}
		b.prune(finishedDir, maxEntries)
		kept, err := b.list(finishedDir)
		require.NoError(t, err)
		assert.Equal(t, want, kept)
	}
}
