package snapshot

import (
	"bytes"
	"compress/gzip"
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/internal/host/usage"
	"github.com/pcipass/pcipass/internal/inventory"
	"github.com/pcipass/pcipass/pci"
	"github.com/pcipass/pcipass/xen"
)

const small = `{
 "pcipass_snapshot": 1, "hypervisor": "xen", "privileged": true,
 "dirs": {"/sys/bus/pci/devices": {"value": ["0000:01:00.0"]}, "/etc/xen": {"value": ["a.cfg"]}},
 "stats": {"/etc/xen/a.cfg": {"value": {"mode": 420}}},
 "links": {"/sys/bus/pci/devices/0000:01:00.0/driver": {"value": "pciback"}},
 "files": {"/etc/xen/a.cfg": {"value": "pci = ['01:00.0']"}, "/root": {"error": "denied", "message": "no"}}
}
`

func packed(t *testing.T, data []byte) string {
	var out bytes.Buffer
	w, err := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	require.NoError(t, err)
	_, err = w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.String()
}

func TestASnapshotIsRecognisedHoweverItWasSent(t *testing.T) {
	for _, text := range []string{
		`{"a": "` + strings.Repeat("a", 20000) + `",` + small[1:], small, packed(t, []byte(small)), "\ufeff" + strings.ReplaceAll(small, "\n", "\r\n"),
		"$ sudo pcipass snapshot\n```json\n" + small + "```\n", "> " + strings.ReplaceAll(small, "\n", "\n> "),
	} {
		h, err := Open("-", strings.NewReader(text))
		require.NoError(t, err)
		assert.Equal(t, hv.Xen, h.Hypervisor())
	}
}

func TestWhatWasNotRecordedIsUnknownRatherThanMissing(t *testing.T) {
	h, err := Open("-", strings.NewReader(small))
	require.NoError(t, err)
	for name, want := range map[string]error{"/proc/cmdline": errUnknown, "/etc/xen/b.cfg": fs.ErrNotExist, "/root": fs.ErrPermission} {
		_, err := h.ReadFile(name)
		require.ErrorIs(t, err, want, name)
	}
}

// endless fails the test of a reader that does not stop at its limit.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestABadSnapshotIsRefusedWithItsCause(t *testing.T) {
	for want, text := range map[string]string{
		"cut short":            small[:len(small)/2],
		"of format 2":          `{"pcipass_snapshot": 2, "files": 7}`,
		"no file's name":       strings.Replace(small, `["a.cfg"]`, `["../a.cfg"]`, 1),
		"not a PCI address":    strings.Replace(small, `["0000:01:00.0"]`, `["1:0.0"]`, 1),
		"does not list":        `{"pcipass_snapshot": 1, "dirs": null}`,
		"max depth":            `{"pcipass_snapshot": 1, "a": ` + strings.Repeat("[", 20000),
		"gzip data is damaged": packed(t, []byte(small))[:30],
		"limit of 64 MiB":      packed(t, make([]byte, MaxSize+1)),
	} {
		_, err := Open("-", strings.NewReader(text))
		require.ErrorContains(t, err, want)
	}
	_, err := Open("-", endless{})
	require.ErrorContains(t, err, "cannot read standard input: it is larger than the limit")
}

func FuzzOpen(f *testing.F) {
	f.Add(small)
	f.Add("00:01.0 PCI bridge: A\n\tBus: secondary=01\n01:00.0 0300: 10de:2206\n\tIOMMU group: 1\n")
	f.Fuzz(func(t *testing.T, text string) {
		h, err := Open("-", strings.NewReader(text))
		if err != nil {
			var known *hv.Error
			require.ErrorAs(t, err, &known)
			return
		}
		// A listing's names come from this machine's pci.ids, which is slow to read.
		bus, err := pci.Read(h)
		if h.listed != nil {
			require.NoError(t, err)
			require.Len(t, bus.Devices, len(h.listed))
		} else if inv, err := inventory.Read(t.Context(), h, xen.Backend(h)); err == nil {
			require.Len(t, usage.Read(h, inv.Bus.Devices).Uses, len(inv.Bus.Devices))
		}
	})
}
