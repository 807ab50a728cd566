package printable

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNotUTF8FindsOnlyTheStringsThatEncodingHasChanged(t *testing.T) {
	encoded, err := json.Marshal([]string{"café", "\ufffd", `\ufffd`, `"`, "caf\xe9", "\\\xff"})
	require.NoError(t, err)
	assert.Equal(t, []string{`"caf\ufffd"`, `"\\\ufffd"`}, NotUTF8(string(encoded)))
}
