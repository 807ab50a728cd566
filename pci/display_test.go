package pci

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheBootDisplayIsFoundWithAndWithoutTheKernelsMarks(t *testing.T) {
	const (
		marked, unmarked = "boot_vga=1 ", "boot_vga=0 "
		lit, dark        = "drm/card0/card0-DP-1/status=connected ", "drm/card0/card0-DP-1/status=disconnected "
		console          = "graphics/fb0/name=drmfb "
	)
	for name, c := range map[string]struct{ first, second, want string }{
		"boot_display":                        {"drm/card1/boot_display=1", unmarked, "01:00.0"},
		"the firmware's framebuffer":          {"efi-framebuffer.0/uevent=", "", "01:00.0"},
		"the only monitor":                    {lit, unmarked + dark, "01:00.0"},
		"the only monitor, on a VGA card":     {unmarked + lit, dark, "01:00.0"},
		"the console, of two with a monitor":  {lit, lit + console, "02:00.0"},
		"a dark VGA card that has the mark":   {lit, marked + dark, "01:00.0 02:00.0"},
		"the same, once its driver has gone":  {lit + console, marked, "01:00.0 02:00.0"},
		"a second GPU with a monitor":         {lit, marked + lit + console, "02:00.0"},
		"the same, beside unknown connectors": {lit, marked, "02:00.0"},
		"a guest's VGA card on a dark host":   {unmarked + lit, marked + dark, "02:00.0"},
		"no monitor":                          {dark + console, "drm/card0/dev=226:0", ""},
		"a writeback connector is no monitor": {"drm/card0/card0-Writeback-1/status=connected", "", ""},
	} {
		s := newSysfs()
		for address, files := range map[string]string{"01:00.0": c.first, "02:00.0": c.second} {
			f := s.add(address, "1002:150e", "0380")
			for file := range strings.FieldsSeq(files) {
				file, value, _ := strings.Cut(file, "=")
				f.set(file, value)
				for at := strings.LastIndex(file, "/"); at > 0; at = strings.LastIndex(file, "/") {
					file = file[:at]
					f.set(file, "") // so that its folder is listed
				}
			}
		}
		var found []*Device
		for _, d := range s.bus(t).Devices {
			if d.BootDisplay {
				found = append(found, d)
			}
		}
		assert.Equal(t, c.want, short(found), name)
	}
}
