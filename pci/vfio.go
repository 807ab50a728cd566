package pci

import "strings"

// OffersVFIO reports whether a function's own driver offers it to guests through VFIO, as
// NVIDIA's does a vGPU. It is false on vfio-pci and its variants, which are there only to do so.
func OffersVFIO(files FS, a Address, driver string) bool {
	if driver == "" || strings.HasSuffix(strings.ReplaceAll(driver, "_", "-"), "vfio-pci") {
		return false
	}
	devices, _ := files.ReadDir(a.Dir() + "/vfio-dev")
	return len(devices) > 0
}
