package cluster

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/pcipass/pcipass/internal/testutil/rapidseed"
	"github.com/pcipass/pcipass/pci"
)

type files map[string]string

func (f files) ReadFile(name string) ([]byte, error) { return []byte(f[name]), nil }
func (f files) Readlink(string) (string, error)      { return "", fs.ErrNotExist }
func (f files) ReadDir(name string) ([]string, error) {
	return strings.Fields(f[name]), nil
}

func gpu(product string, id pci.ID) *pci.Device {
	d := &pci.Device{Class: pci.Class3D, ProductName: product, Model: pci.Model{Vendor: pci.NVIDIA, Product: id}}
	d.Card = []*pci.Device{d}
	return d
}

func TestAModelIsCalledWhatPeopleCallIt(t *testing.T) {
	for product, want := range map[string]string{
		"GM204GL [Tesla M60]": "m60", "GA102 [GeForce RTX 3080 Ti]": "rtx_3080_ti", "GA100 [A100 SXM4 40GB]": "a100",
		"GP102 [TITAN Xp]": "titan_xp", "": "pci10de_0001", "\"\n#": "pci10de_0001",
	} {
		assert.Equal(t, want, nickname(gpu(product, 1), "_"))
	}
	small, large := gpu("GA100 [A100 SXM4 40GB]", 0x20b0), gpu("GA100 [A100 SXM4 80GB]", 0x20b2)
	assert.Equal(t, "a100_20b2", GresTypes(&pci.Bus{Devices: []*pci.Device{small, large}})(large))
}

func TestEachReleaseHasItsOwnOptionNames(t *testing.T) {
	for name, want := range map[string]string{
		"Newton": "Newton [DEFAULT] pci_passthrough_whitelist [DEFAULT] pci_alias [DEFAULT] scheduler_default_filters 10",
		"ocata":  "Ocata [pci] passthrough_whitelist [pci] alias [filter_scheduler] enabled_filters 10",
		"stein":  "Stein [pci] passthrough_whitelist [pci] alias [filter_scheduler] enabled_filters 8",
		"train":  "Train [pci] passthrough_whitelist [pci] alias [filter_scheduler] enabled_filters 7",
		"yoga":   "Yoga [pci] passthrough_whitelist [pci] alias [filter_scheduler] enabled_filters 6",
		"zed":    "Zed [pci] device_spec [pci] alias [filter_scheduler] enabled_filters 6",
		"2024.2": "Dalmatian [pci] device_spec [pci] alias [filter_scheduler] enabled_filters 6",
	} {
		r, err := ParseRelease(name)
		require.NoError(t, err)
		assert.Equal(t, want, fmt.Sprint(r, r.SpecOption(), r.AliasOption(), r.FilterOption(), len(r.Filters())))
	}
	for _, name := range []string{"mitaka", "2015.1", "2024.3", "2024.10"} {
		_, err := ParseRelease(name)
		assert.Error(t, err, name)
	}
}

func readNova(text string) *Nova {
	n := &Nova{}
	n.interpret(pciSettings("nova.conf", text))
	return n
}

func TestASpecMatchesAsNovaDoes(t *testing.T) {
	pf, vf := gpu("", 1), gpu("", 2)
	pf.Address, vf.Address, vf.PF = pci.MustParseAddress("0a:00.0"), pci.MustParseAddress("0a:01.2"), pf
	for spec, want := range map[string][2]bool{
		`{"vendor_id": "0x10DE", "product_id": "1"}`:     {true, false},
		`{"address": "0a:00.0"}`:                         {true, false},
		`{"address": "0000:0a:00.0"}`:                    {true, true},
		`{"address": "*:0a:00.*"}`:                       {true, false},
		`{"address": "01.2"}`:                            {false, true},
		`{"address": "0001:0a:00.0"}`:                    {false, false},
		`{"address": {"bus": "0", "function": "[1-7]"}}`: {false, true},
		`{"devname": "eth0", "product_id": "0002"}`:      {false, true},
		"[{\n  \"devname\": \"eth1\"\n  }]":              {false, false},
		`'{}'`:                                           {true, true},
	} {
		n, sys := readNova("[PCI]\ndevice_spec: "+spec), files{pf.Address.Dir() + "/net": "eth0"}
		require.Len(t, n.Specs, 1, spec)
		assert.Equal(t, want, [2]bool{n.Specs[0].Matches(sys, pf), n.Specs[0].Matches(sys, vf)}, spec)
	}
}

func TestAnExcerptReadsLikeTheWholeAndHoldsNothingElse(t *testing.T) {
	line := rapid.SampledFrom([]string{
		"[pci]", "[DEFAULT]", "[database]", "", "# hunter2", "connection = mysql://nova:hunter2@db", "password = x\n  alias = hunter2", "hunter2",
		`alias = {"name": "a"}`, "device_spec = {\n  \"address\": \"04:00.0\"}", "pci_alias = 7", "#alias = hunter2",
	})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(line).Draw(t, "lines"), "\n")
		saved := "\ufeff" + strings.ReplaceAll(text, "\n", rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "end"))
		assert.Equal(t, pciSettings("", text), pciSettings("", NovaExcerpt(saved)))
		assert.NotContains(t, NovaExcerpt(saved), "hunter2")
	})
}

func TestGresConfIsReadForThisNodeOnly(t *testing.T) {
	g := &Gres{Node: "tux03"}
	g.parse("gres.conf", "\ufeff$ cat gres.conf\r\nNodeName=tux03 AutoDetect=off\r\nAutoDetect=nvml\r\n"+
		"nodename=a,tux[01-04,9] NAME=gpu \\\r\n file=\"/dev/nvidia[0,2-3]\" COREs=0,11 # File=/dev/nvidia9\r\n"+
		"NodeName=tux[1-4] Name=gpu File=/dev/nvidia7\r\nName=nic File=/dev/mlx0\r\nInclude more.conf")
	require.Len(t, g.Lines, 1)
	assert.Equal(t, []string{"/dev/nvidia0", "/dev/nvidia2", "/dev/nvidia3"}, g.Lines[0].Files)
	assert.Equal(t, [2]int{4, 11}, [2]int{g.Lines[0].Line, g.Lines[0].LastCore})
	assert.False(t, g.Detects("nvidia"))
	require.Len(t, g.Unread, 1)
	assert.ErrorContains(t, g.Unread[0], "gres.conf:8: an Include")
}

func TestAHostlistHoldsExactlyWhatItSpellsOut(t *testing.T) {
	list := rapid.StringMatching(`n\[0?[0-4]-1?[5-9](,[0-9]{1,2})?\](,n[0-9])?`)
	rapid.Check(t, func(t *rapid.T) {
		text, node := list.Draw(t, "list"), rapid.StringMatching(`n[01]?[0-9]`).Draw(t, "node")
		names, err := expand(text)
		require.NoError(t, err)
		assert.Equal(t, slices.Contains(names, node), inHostlist(text, node))
	})
}

func TestCoresAreCountedSocketBySocketWhateverTheThreadsNumbers(t *testing.T) {
	// Threads alternate between the sockets, each core has two, and a socket has two NUMA nodes.
	sys := files{"/sys/devices/system/node/node3/cpulist": "5,7,13,15\n"}
	for thread := range 16 {
		sys["/proc/cpuinfo"] += fmt.Sprintf("processor\t: %d\nphysical id\t: %d\ncore id\t\t: %d\n\n", thread, thread%2, thread%8/2*4)
	}
	sockets := ReadSockets(sys)
	assert.Equal(t, 8, sockets.Count())
	assert.Equal(t, "4-7", sockets.Cores(sys, &pci.Device{NUMANode: 3}))
	assert.Empty(t, sockets.Cores(sys, &pci.Device{NUMANode: pci.NoNode}))
}
