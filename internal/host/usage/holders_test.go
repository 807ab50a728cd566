package usage

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/pcipass/pcipass/internal/host"
	_ "github.com/pcipass/pcipass/internal/testutil/rapidseed"
	"github.com/pcipass/pcipass/pci"
)

// mapOnly makes the test binary a process that maps a node, closes it, and waits for its input to end.
const mapOnly = "PCIPASS_TEST_MAP_ONLY"

func TestMain(m *testing.M) {
	if name := os.Getenv(mapOnly); name != "" {
		fd, err := unix.Open(name, unix.O_RDONLY, 0)
		if err == nil {
			_, err = unix.Mmap(fd, 0, 4096, unix.PROT_READ, unix.MAP_PRIVATE)
			_ = unix.Close(fd)
		}
		fmt.Println(err)
		_, _ = io.Copy(io.Discard, os.Stdin)
		syscall.Exit(0)
	}
	os.Exit(m.Run())
}

func twoDisplays(t testing.TB) *machine {
	m := newMachine(t)
	m.add("drm", atFirst+"/drm/card0", "dev=226:0")
	m.add("drm", atFirst+"/drm/renderD128", "dev=226:128")
	m.add("drm", atSecond+"/drm/card1", "dev=226:1")
	return m
}

// twoGeForces have minors in the opposite order to their addresses.
func twoGeForces(t testing.TB) *machine {
	m := newMachine(t)
	m.put("/proc/devices", "Character devices:\n195 nvidia\n508 nvidia-uvm\n511 nvidia-caps\n\nBlock devices:\n259 nvidia-caps")
	for a, minor := range map[pci.Address]uint32{first: 1, second: 0} {
		m.put(nvidiaDir+"/gpus/"+a.String()+"/information", fmt.Sprint("Model: \t\t A100\nDevice Minor: \t ", minor, "\nGPU Excluded:\t No"))
		m.put(fmt.Sprint("/dev/nvidia", minor), "")
		m.numbers[fmt.Sprint("/dev/nvidia", minor)] = char(195, minor)
	}
	return m
}

func TestThereIsOneHolderForEachProcessNodeAndWay(t *testing.T) {
	m := twoDisplays(t)
	m.process(100, "Xorg", "/dev/dri/card0", "/dev/dri/card0", "/dev/dri/card1", "socket:[7]", "/dev/null")
	m.put("/proc/100/maps", mapped("/usr/lib/libc.so.6")+mapped("/dev/dri/card0")+mapped("/dev/dri/card0"))
	m.process(20, "a (b) c")
	m.put("/proc/20/maps", mapped("/dev/dri/renderD128 (deleted)"))
	m.process(99999, "pcipass", "/dev/dri/card0")
	assert.Equal(t, []string{
		"20 a (b) c /dev/dri/renderD128 mmap 01:00.0",
		"100 Xorg /dev/dri/card0 fd 01:00.0", "100 Xorg /dev/dri/card0 mmap 01:00.0", "100 Xorg /dev/dri/card1 fd 02:00.0",
	}, m.holders())
	assert.Equal(t, []string{"/dev/dri/card0", "/dev/dri/renderD128"}, m.use(first).Nodes)
}

func TestAContainersNodeIsKnownByItsNumberNotItsPath(t *testing.T) {
	m := twoDisplays(t)
	m.process(7, "python", "/dev/dri/card0", "/dev/dri/renderD128", "/srv/jail/dev/dri/card0")
	m.numbers["/proc/7/fd/3"] = char(226, 1)
	m.numbers["/proc/7/fd/4"] = char(226, 129)
	m.numbers["/proc/7/fd/5"] = char(226, 0)
	m.put("/proc/7/maps", "00400000-00600000 rw-s 00000000 00:41 9 /dev/gpu")
	m.numbers["/proc/7/map_files/400000-600000"] = char(226, 1)
	assert.Equal(t, []string{
		"7 python /dev/dri/card0 fd 01:00.0", "7 python /dev/dri/card1 fd 02:00.0", "7 python /dev/dri/card1 mmap 02:00.0",
	}, m.holders())
}

func TestWhereDevHoldsPlainFilesThePathDecides(t *testing.T) {
	m := twoDisplays(t)
	m.put("/dev/dri/card0", "")
	m.process(7, "Xorg", "/dev/dri/card0")
	m.numbers["/proc/7/fd/3"] = char(226, 9) // the link leads out of the copy, to this machine's own node
	assert.Equal(t, []string{"7 Xorg /dev/dri/card0 fd 01:00.0"}, m.holders())
}

func TestFilesThatMayBeOnANetworkMountAreNotFollowed(t *testing.T) {
	m := twoDisplays(t)
	m.process(7, "vim", "/mnt/nfs/notes", "/home/a/dev/project/main.go", "/dev/shm/x")
	m.put("/proc/7/maps", mapped("/home/a/dev/project/lib.so"))
	assert.Empty(t, m.holders())
	for _, link := range []string{"fd/3", "fd/4", "fd/5", "map_files/7f2c40000000-7f2c40200000"} {
		assert.False(t, m.wasTouched("/proc/7/"+link), link)
	}
}

func TestNvidiasNodesGoByTheDriversMinorsAndCommonOnesAreShared(t *testing.T) {
	m := twoGeForces(t)
	m.devices = m.devices[:1]
	m.put(nvidiaDir+"/capabilities/gpu1/mig/gi2/access", "DeviceFileMinor: 156\nDeviceFileMode: 292")
	m.put(nvidiaDir+"/capabilities/gpu1/mig/gi2/ci0/access", "DeviceFileMinor: 157")
	m.put(nvidiaDir+"/capabilities/gpu0/mig/gi1/access", "DeviceFileMinor: 12")
	m.process(5, "train", "/dev/nvidia0", "/dev/nvidia1", "/dev/nvidiactl", "/dev/uvm", "/dev/cap", "/dev/nvidia-caps/nvidia-cap12")
	m.numbers["/proc/5/fd/6"], m.numbers["/proc/5/fd/7"] = char(508, 0), char(511, 157)
	assert.Equal(t, []string{
		"5 train /dev/nvidia-caps/nvidia-cap157 fd 01:00.0", "5 train /dev/nvidia-uvm fd 01:00.0 shared",
		"5 train /dev/nvidia1 fd 01:00.0", "5 train /dev/nvidiactl fd 01:00.0 shared",
	}, m.holders())
	assert.Equal(t, []string{"/dev/nvidia-caps/nvidia-cap156", "/dev/nvidia-caps/nvidia-cap157", "/dev/nvidia1"}, m.use(first).Nodes)
}

func TestASleepingNvidiaCardsHolderIsFoundWithoutWakingIt(t *testing.T) {
	m := twoGeForces(t)
	m.devices = m.devices[:1]
	m.put(first.Dir()+"/power/runtime_status", "suspended")
	m.process(5, "nvidia-powerd", "/dev/nvidia0", "/dev/nvidia1")
	assert.Equal(t, []string{"5 nvidia-powerd /dev/nvidia1 fd 01:00.0"}, m.holders())
	assert.False(t, m.wasTouched(nvidiaDir+"/gpus/0000:01:00.0/information"))
}

func TestEachKindOfNodeIsFound(t *testing.T) {
	m := newMachine(t)
	m.devices[0].BootDisplay, m.devices[0].Driver = true, "amdgpu"
	m.devices[1].Group = &pci.Group{ID: 14}
	m.add("graphics", "platform/efi-framebuffer.0/graphics/fb0", "dev=29:0")
	m.add("graphics", "platform/vfb.0/graphics/fb1", "dev=29:1")
	m.add("sound", atFirst+"/sound/card0")
	m.add("sound", atFirst+"/sound/card0/pcmC0D3p", "dev=116:2")
	m.add("sound", atSecond+"/usb1/1-1/1-1:1.0/sound/card1/controlC1", "dev=116:9")
	m.add("vfio", "virtual/vfio/14", "dev=243:0")
	m.put(second.Dir()+"/vfio-dev/vfio0/dev", "511:0")
	m.process(1, "a", "/dev/fb0", "/dev/fb1", "/dev/kfd", "/dev/snd/pcmC0D3p", "/dev/snd/controlC1",
		"/dev/vfio/vfio", "/dev/vfio/14", "/dev/vfio/1", "/dev/vfio/devices/vfio0", "/sys/devices/"+atFirst+"/resource")
	m.put("/proc/1/maps", mapped("/sys/devices/"+atSecond+"/resource2_wc"))
	assert.Equal(t, []string{
		"1 a /dev/fb0 fd 01:00.0", "1 a /dev/kfd fd 01:00.0 shared", "1 a /dev/snd/pcmC0D3p fd 01:00.0",
		"1 a /dev/vfio/14 fd 02:00.0", "1 a /dev/vfio/devices/vfio0 fd 02:00.0",
		"1 a /sys/bus/pci/devices/0000:02:00.0/resource2_wc mmap 02:00.0",
	}, m.holders())
}

func TestAProcessWhoseFirstThreadHasExitedIsStillAHolder(t *testing.T) {
	m := twoDisplays(t)
	m.process(10, "game")
	m.mkdir("/proc/10/task/10")
	m.mkdir("/proc/10/task/11")
	m.link("/proc/10/task/11/fd/3", "/dev/dri/card0")
	assert.Equal(t, []string{"10 game /dev/dri/card0 fd 01:00.0"}, m.holders())
}

func TestOnlyAProcessThatCannotBeReadMakesTheListIncomplete(t *testing.T) {
	for _, c := range []struct {
		name string
		err  error
		want bool
	}{
		{"/proc/7/fd", syscall.EACCES, true}, {"/proc/7/maps", syscall.EACCES, true}, {"/proc", syscall.ENOENT, true},
		{"/proc/7/fd", syscall.ENOENT, false}, {"/proc/7/maps", syscall.ESRCH, false},
	} {
		m := twoDisplays(t)
		m.process(7, "a")
		m.faults[c.name] = c.err
		assert.Equal(t, c.want, Read(m, m.devices).Incomplete, "%s: %v", c.name, c.err)
	}
	m := twoDisplays(t)
	m.unprivileged = true
	assert.True(t, Read(m, m.devices).Incomplete)
}

func TestProcessesThatNeverAnswerDoNotHideTheOthers(t *testing.T) {
	t.Parallel()
	m := twoDisplays(t)
	for pid := 1; pid <= 4; pid++ {
		m.process(pid, "hung")
		m.hangs[fmt.Sprint("/proc/", pid, "/maps")] = true
	}
	m.process(9, "Xorg", "/dev/dri/card0")
	holders, incomplete := Holders(m, m.devices)
	assert.True(t, incomplete)
	assert.Equal(t, []Holder{{PID: 9, Command: "Xorg", Path: "/dev/dri/card0", Via: ViaFD, Device: first}}, holders)
}

func TestAHungProcessIsNamedForWhatItHasOpen(t *testing.T) {
	t.Parallel()
	m := twoDisplays(t)
	m.process(9, "train", "/dev/dri/card0")
	m.hangs["/proc/9/maps"] = true
	holders, incomplete := Holders(m, m.devices)
	assert.True(t, incomplete)
	assert.Equal(t, []Holder{{PID: 9, Command: "train", Path: "/dev/dri/card0", Via: ViaFD, Device: first}}, holders)
}

// The node is another name for /dev/zero, and the process's folder is the kernel's own.
func TestARealProcessThatOnlyMapsANodeIsNamed(t *testing.T) {
	m := newMachine(t)
	m.add("graphics", atFirst+"/graphics/fb0", "dev=1:5")
	m.add("graphics", atSecond+"/graphics/fb1", "dev=1:7")
	m.mkdir("/jail/dev")
	name := m.files.Locate("/jail/dev/fb1")
	if err := unix.Mknod(name, unix.S_IFCHR|0o600, int(unix.Mkdev(1, 5))); err != nil {
		t.Skip("making a node needs root:", err)
	}
	cmd := exec.Command("/proc/self/exe")
	cmd.Env = append(os.Environ(), mapOnly+"="+name)
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	defer func() { _, _ = stdin.Close(), cmd.Wait() }()
	if answer, _ := bufio.NewReader(stdout).ReadString('\n'); answer != "<nil>\n" {
		t.Skip("the temporary folder allows no nodes:", answer)
	}
	dir := "/proc/" + strconv.Itoa(cmd.Process.Pid)
	m.link(dir, dir)
	if spans, _ := os.ReadDir(dir + "/map_files"); len(spans) == 0 {
		t.Skip("map_files cannot be read")
	} else if _, err := os.Stat(dir + "/map_files/" + spans[0].Name()); err != nil {
		t.Skip("following map_files needs CAP_SYS_ADMIN:", err)
	}
	holders, incomplete := Holders(&host.Host{Files: m.files}, m.devices)
	assert.False(t, incomplete)
	require.Len(t, holders, 1)
	assert.Equal(t, fmt.Sprint(os.Getuid()), holders[0].User)
	holders[0].Identity = Identity{} // its cgroup is whichever the tests run in
	assert.Equal(t, []Holder{{PID: cmd.Process.Pid, Command: "exe", Path: "/dev/fb0", Via: ViaMap, Device: first}}, holders)
}

func TestAMappedNodeIsFoundAmongAnyOtherLines(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		start := rapid.Uint64Range(0, 1<<48).Draw(t, "start")
		name := "/dev/" + rapid.StringMatching(`[a-z0-9/ ()-]{1,20}`).Draw(t, "name")
		noise := rapid.SliceOf(rapid.OneOf(rapid.String(), rapid.StringMatching(`[0-9a-f -]{0,30}/dev/[A-Z]*`)))
		line := fmt.Sprintf("%08x-%08x rw-s 00000000 00:05 9    %s", start, start+4096, name)
		maps := strings.Join(append(append(noise.Draw(t, "before"), line), noise.Draw(t, "after")...), "\n")
		assert.Contains(t, deviceMappings([]byte(maps)), mapping{fmt.Sprintf("%x-%x", start, start+4096), name})
	})
}

// Each process has 10 files open and 100 mappings, and one in a hundred holds a card.
func BenchmarkHoldersAmong10000Processes(b *testing.B) {
	m := twoDisplays(b)
	open := []string{"/dev/null", "/dev/pts/0", "/dev/pts/0", "socket:[1]", "socket:[2]", "pipe:[3]", "anon_inode:[eventfd]", "/var/log/a", "/srv/b"}
	libraries := strings.Repeat(mapped("/usr/lib/x86_64-linux-gnu/libc.so.6"), 99)
	for pid := 1; pid <= 10_000; pid++ {
		last := "/srv/c"
		if pid%100 == 0 {
			last = "/dev/dri/card0"
		}
		m.process(pid, "worker", append(open, last)...)
		m.put(fmt.Sprint("/proc/", pid, "/maps"), libraries+mapped(last))
	}
	m.put("/dev/dri/card0", "")
	for b.Loop() {
		holders, _ := Holders(&host.Host{Files: m.files}, m.devices)
		require.Len(b, holders, 200)
	}
}
