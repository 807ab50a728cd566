package driver

import (
	"path"
	"strconv"
	"strings"

	"github.com/pcipass/pcipass/hv"
	"github.com/pcipass/pcipass/pci"
)

// VFIO is the driver that can hold any function for a KVM guest.
const VFIO = "vfio-pci"

// IsVFIO reports whether a driver is vfio-pci or one of its variants, which are named like mlx5_vfio_pci.
func IsVFIO(name string) bool {
	name = strings.ReplaceAll(name, "_", "-")
	return name == VFIO || strings.HasSuffix(name, "-"+VFIO)
}

// Variants names the module of the VFIO variant driver for each function that has one. As the
// kernel prescribes, that is the vfio_pci: entry of modules.alias that matches with the fewest wildcards.
func Variants(files pci.FS, functions []pci.Address) map[pci.Address]string {
	if len(functions) == 0 || libvirtLacksVariants(files) {
		return nil
	}
	variants, wildcards := map[pci.Address]string{}, map[pci.Address]int{}
	modaliases := map[pci.Address]string{}
	release := pci.Attr(files, "/proc/sys/kernel/osrelease")
	for line := range strings.Lines(pci.Attr(files, "/lib/modules/"+release+"/modules.alias")) {
		entry, ok := strings.CutPrefix(line, "alias vfio_")
		if !ok {
			continue
		}
		pattern, module, _ := strings.Cut(strings.TrimSpace(entry), " ")
		if !IsVFIO(module) || module == "vfio_pci" {
			continue
		}
		for _, a := range functions {
			if modaliases[a] == "" {
				modaliases[a] = pci.Attr(files, a.Dir()+"/modalias")
			}
			n := strings.Count(pattern, "*")
			if matches, _ := path.Match(pattern, modaliases[a]); matches && (variants[a] == "" || n < wildcards[a]) {
				variants[a], wildcards[a] = module, n
			}
		}
	}
	return variants
}

// libvirtLacksVariants reports whether libvirt is older than 10.0, and so would move a managed function from
// a variant to vfio-pci. It reads the library's name, as in libvirt.so.0.9000.0, since a hook cannot call libvirt.
func libvirtLacksVariants(files pci.FS) bool {
	for _, dir := range []string{"/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib"} {
		if version, ok := strings.CutPrefix(pci.LinkName(files, dir+"/libvirt.so.0"), "libvirt.so.0."); ok {
			release, _, _ := strings.Cut(version, ".")
			n, err := strconv.Atoi(release)
			return err == nil && n < 10_000
		}
	}
	return false
}

// Registered gives the name under which a VFIO module's driver is in sysfs. Some, such as xe_vfio_pci, spell it with dashes.
func Registered(h hv.Host, name string) string {
	if dashed := strings.ReplaceAll(name, "_", "-"); dashed != name && IsVFIO(name) && Loaded(h, dashed) {
		return dashed
	}
	return name
}
