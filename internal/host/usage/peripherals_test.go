package usage

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

const usbBus = "bus/usb/devices"

func TestOnlyRealDevicesWithLetterKeysAreKeyboards(t *testing.T) {
	m := newMachine(t)
	const letters = "capabilities/key=1000000000007 ff9f207ac14057ff febeffdfffefffff fffffffffffffffe"
	m.add("input", atFirst+"/usb1/1-2/1-2:1.0/0003:0001:0002.0001/input/input4", letters, "name=Desk Keyboard")
	m.add("input", atFirst+"/usb1/1-2/1-2:1.0/0003:0001:0002.0001/input/input4/event4")
	m.add("input", atSecond+"/usb2/2-1/2-1:1.0/input/input5", "capabilities/key=ffff0000 0 0 0 0", "name=Mouse")
	m.add("input", "LNXSYSTM:00/LNXPWRBN:00/input/input0", "capabilities/key=10000000000000 0", "name=Power Button")
	m.add("input", "platform/i8042/serio0/input/input1", letters, "name=AT Translated Set 2 keyboard")
	m.add("input", "virtual/input/input9", letters, "name=remapper")
	survey := Read(m, m.devices)
	assert.Equal(t, 2, survey.Keyboards)
	assert.Equal(t, []string{"Desk Keyboard"}, survey.Uses[first].Keyboards)
	assert.Empty(t, survey.Uses[second].Keyboards)
}

func TestUSBDevicesAreListedWithoutRootHubsAndInterfaces(t *testing.T) {
	m := newMachine(t)
	m.add(usbBus, atFirst+"/usb1", "idVendor=1d6b", "idProduct=0002")
	m.add(usbBus, atFirst+"/usb1/1-1", "idVendor=046d", "idProduct=c31c", "manufacturer=Acme", "product=Keyboard")
	m.add(usbBus, atFirst+"/usb1/1-1/1-1:1.0")
	m.add(usbBus, atFirst+"/usb1/1-2", "idVendor=046d", "idProduct=c077", "manufacturer=Acme", "product=Acme Mouse")
	m.add(usbBus, atFirst+"/usb1/1-3", "idVendor=8087", "idProduct=0029")
	assert.Equal(t, []USBDevice{{"046d:c31c", "Acme Keyboard"}, {"046d:c077", "Acme Mouse"}, {"8087:0029", "8087:0029"}}, m.use(first).USB)
}

func TestALockedUSBDeviceIsKnownByItsIDs(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.add(usbBus, atFirst+"/usb1/1-1", "idVendor=046d", "idProduct=c31c", "product=Keyboard")
	m.hangs["/sys/bus/usb/devices/1-1/product"] = true
	assert.Equal(t, []USBDevice{{"046d:c31c", "046d:c31c"}}, m.use(first).USB)
}

func TestOnlyConnectedOutputsAreMonitors(t *testing.T) {
	m := twoDisplays(t)
	m.add("drm", atFirst+"/drm/card0/card0-HDMI-A-1", "status=connected")
	m.add("drm", atFirst+"/drm/card0/card0-DP-1", "status=disconnected")
	m.add("drm", atFirst+"/drm/card0/card0-Writeback-1", "status=connected")
	m.put("/sys/class/drm/version", "drm 1.1.0")
	assert.Equal(t, []string{"HDMI-A-1"}, m.use(first).Monitors)
	assert.Empty(t, m.use(second).Monitors)
}
