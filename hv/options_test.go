package hv_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pcipass/pcipass/hv"
	_ "github.com/pcipass/pcipass/internal/testutil/rapidseed"
)

func TestAQuirkIsHexAndIsWrittenAsPcibackReadsIt(t *testing.T) {
	for text, want := range map[string]string{
		"e0:2:0":              "000000e0:2:00000000",
		"0XE0:0x4:0xFFFFFFFF": "000000e0:4:ffffffff",
		"00000010:1:00000010": "00000010:1:00000010",
		"ffc:4:0":             "00000ffc:4:00000000",
	} {
		q, err := hv.ParseQuirk(text)
		require.NoError(t, err)
		assert.Equal(t, want, q.String())
	}
}

func TestABadQuirkSaysWhichPartIsWrong(t *testing.T) {
	for text, reason := range map[string]string{
		"": "not REG:SIZE:MASK", "e0:2": "not REG:SIZE:MASK", "e0:2:0:0": "not REG:SIZE:MASK",
		"e0::0": `"" in`, "zz:2:0": `"zz" in`, "-2:2:0": `"-2" in`, "e0:2:100000000": `"100000000" in`,
		"e0:0:0": "1, 2 or 4", "e0:3:0": "1, 2 or 4", "e0:101:0": "1, 2 or 4",
		"1000:1:0": "past configuration space", "ffffffff:1:0": "past configuration space",
		"e1:2:0": "multiple of its size",
	} {
		_, err := hv.ParseQuirk(text)
		require.ErrorContains(t, err, reason, text)
		require.ErrorContains(t, json.Unmarshal([]byte(`{"quirks":["`+text+`"]}`), new(hv.Options)), reason)
	}
}

func TestOptionsSurviveJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]uint16{1, 2, 4}).Draw(t, "size")
		o := hv.Options{Permissive: rapid.Bool().Draw(t, "permissive"), ROM: rapid.String().Draw(t, "rom"), Quirks: []hv.Quirk{{
			Register: rapid.Uint16Max(0xfff).Draw(t, "register") / size * size, Size: uint8(size), Mask: rapid.Uint32().Draw(t, "mask"),
		}}}
		data, err := json.Marshal(o)
		require.NoError(t, err)
		var back hv.Options
		require.NoError(t, json.Unmarshal(data, &back))
		require.Equal(t, o, back)
	})
}

func FuzzParseQuirk(f *testing.F) {
	f.Add("0xe0:2:ffff")
	f.Fuzz(func(t *testing.T, text string) {
		if q, err := hv.ParseQuirk(text); err == nil {
			again, err := hv.ParseQuirk(q.String())
			require.NoError(t, err)
			require.Equal(t, q, again)
		}
	})
}
