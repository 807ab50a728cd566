package usage

import (
	"slices"
	"strings"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/pci"
)

// mount is a line of a mountinfo file.
type mount struct {
	pid                 int // a process that sees it; 0 for this one
	number              hv.DeviceNumber
	point, kind, source string
	options             []string
}

// unescape undoes what the kernel does to paths in its tables.
var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\043`, "#", `\134`, `\`).Replace

// readMounts reads lines such as
//
//	29 1 259:2 / / rw,relatime shared:1 - ext4 /dev/nvme0n1p2 rw
func readMounts(files pci.FS, process string) []mount {
	var mounts []mount
	for line := range strings.Lines(pci.Attr(files, process+"/mountinfo")) {
		left, right, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " - ")
		// The source may be empty, so each single space counts.
		where, what := strings.Split(left, " "), strings.Split(right, " ")
		if len(where) < 5 || len(what) < 2 {
			continue
		}
		m := mount{number: parseNumber(where[2], 10, true), point: unescape(where[4]), kind: what[0], source: unescape(what[1])}
		if len(what) > 2 {
			m.options = strings.Split(what[2], ",")
		}
		mounts = append(mounts, m)
	}
	return mounts
}

// hostMounts are init's and ours, which differ in a service's sandbox.
func hostMounts(files pci.FS) []mount {
	return append(readMounts(files, "/proc/1"), readMounts(files, "/proc/self")...)
}

func (m mount) option(name string) string {
	for _, option := range m.options {
		if value, ok := strings.CutPrefix(option, name+"="); ok {
			return unescape(value)
		}
	}
	return ""
}

// systemMounts finds those that the host cannot run without: / and /usr, and the
// layers of an overlay there, as on a host that boots from the network.
func systemMounts(mounts []mount) []mount {
	dirs := []string{"/", "/usr"}
	for _, m := range mounts {
		if m.kind == "overlay" && m.point == "/" {
			dirs = append(append(dirs, m.option("upperdir")), strings.Split(m.option("lowerdir"), ":")...)
		}
	}
	return slices.DeleteFunc(slices.Clone(mounts), func(m mount) bool {
		return !slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(dir+"/", m.point+"/") || m.point == "/" })
	})
}
