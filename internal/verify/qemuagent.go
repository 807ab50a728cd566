package verify

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/pcipass/pcipass/pci"
)

// askAgent sends one command in the QEMU guest agent's JSON, and returns the answer.
type askAgent func(command string) (string, error)

// guestView is the guest's own list of its functions.
type guestView struct {
	Devices []guestDevice
	// OnlyWithDrivers says that functions without a driver are left out, as on Windows.
	OnlyWithDrivers bool
}

// guestDevice is one function. Driver is empty when none is bound.
type guestDevice struct {
	Model  pci.Model
	Driver string
}

// maxList bounds what is read from a guest, which the host cannot trust.
const maxList = 1 << 20

// guestDevices asks a Linux guest for its kernel's list, and a Windows guest for its drivers. It runs nothing in the guest.
func guestDevices(ask askAgent) (guestView, error) {
	handle, err := callAgent[int64](ask, "guest-file-open", `{"path":"/proc/bus/pci/devices"}`)
	if err != nil {
		if view, windowsErr := windowsDevices(ask); windowsErr == nil {
			return view, nil
		}
		return guestView{}, err
	}
	// The list is the result, whether or not the guest closes the file.
	defer callAgent[struct{}](ask, "guest-file-close", fmt.Sprintf(`{"handle":%d}`, handle)) //nolint:errcheck // see above
	read, err := callAgent[struct {
		Data []byte `json:"buf-b64"`
	}](ask, "guest-file-read", fmt.Sprintf(`{"handle":%d,"count":%d}`, handle, maxList))
	if err != nil {
		return guestView{}, err
	}
	if len(read.Data) >= maxList {
		return guestView{}, errors.New("the guest's list of devices is past the limit of 1 MiB")
	}
	return guestView{Devices: parseProc(string(read.Data))}, nil
}

func callAgent[Answer any](ask askAgent, command, arguments string) (Answer, error) {
	var reply struct {
		Return Answer `json:"return"`
	}
	text, err := ask(fmt.Sprintf(`{"execute":%q,"arguments":%s}`, command, arguments))
	if err != nil {
		return reply.Return, err
	}
	if err := json.Unmarshal([]byte(text), &reply); err != nil {
		return reply.Return, fmt.Errorf("the agent's answer to %s makes no sense: %w", command, err)
	}
	return reply.Return, nil
}

// parseProc reads lines of tab-separated fields: the place, the ids, the interrupt, 7 addresses, 7 sizes and the driver.
func parseProc(text string) []guestDevice {
	const ids, driver = 1, 17
	var devices []guestDevice
	for line := range strings.Lines(text) {
		fields := strings.Split(line, "\t")
		if len(fields) <= driver {
			continue
		}
		if both, err := strconv.ParseUint(fields[ids], 16, 32); err == nil {
			devices = append(devices, guestDevice{pci.Model{Vendor: pci.ID(both >> 16), Product: pci.ID(both)}, strings.TrimSpace(fields[driver])})
		}
	}
	return devices
}

func windowsDevices(ask askAgent) (guestView, error) {
	list, err := callAgent[[]struct {
		Driver string `json:"driver-name"`
		ID     struct {
			Vendor  uint16 `json:"vendor-id"`
			Product uint16 `json:"device-id"`
		} `json:"id"`
	}](ask, "guest-get-devices", "{}")
	view := guestView{OnlyWithDrivers: true}
	for _, d := range list {
		view.Devices = append(view.Devices, guestDevice{pci.Model{Vendor: pci.ID(d.ID.Vendor), Product: pci.ID(d.ID.Product)}, d.Driver})
	}
	return view, err
}
