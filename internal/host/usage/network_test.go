package usage

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func twoPorts(t *testing.T) *machine {
	m := newMachine(t)
	m.add("net", atFirst+"/net/eno1", "operstate=up")
	m.add("net", atSecond+"/usb1/1-1/1-1:1.0/net/eno2", "operstate=down")
	return m
}

func (m *machine) enslave(port, master string) {
	m.add("net", "virtual/net/"+master)
	m.link("/sys/class/net/"+port+"/master", "../../virtual/net/"+master)
	m.mkdir("/sys/class/net/" + port + "/upper_" + master)
}

// connect makes the host's one TCP connection.
func (m *machine) connect(table, local, peer string) {
	socket := func(a string) (text string) {
		for word := range slices.Chunk(netip.MustParseAddr(a).AsSlice(), 4) {
			text += fmt.Sprintf("%08X", binary.NativeEndian.Uint32(word))
		}
		return text + ":0801"
	}
	m.put("/proc/net/"+table, "  sl  local_address rem_address   st\n   0: "+socket(local)+" "+socket(peer)+" 01")
}

func TestEachUseMakesItsInterfaceBusyAndNoOther(t *testing.T) {
	for want, arrange := range map[string]func(m *machine){
		"eno1 has the address 192.0.2.4":                   func(m *machine) { m.address("eno1", "fe80::1", "192.0.2.4") },
		"eno1 has the address 169.254.0.9":                 func(m *machine) { m.address("eno1", "169.254.0.9") },
		"eno1 has the address 2001:db8::4":                 func(m *machine) { m.address("eno1", "2001:db8::4") },
		"eno1 is a port of br0":                            func(m *machine) { m.enslave("eno1", "br0") },
		"eno1 carries eno1.20":                             func(m *machine) { m.mkdir("/sys/class/net/eno1/upper_eno1.20") },
		"eno1 may be up, and its addresses cannot be read": func(m *machine) { m.faults["addresses"] = syscall.EPERM },
	} {
		m := twoPorts(t)
		m.address("eno2", "fe80::2")
		arrange(m)
		assert.Equal(t, []Interface{{Name: "eno1", Busy: []string{want}}}, m.use(first).Interfaces)
		assert.Equal(t, []Interface{{Name: "eno2"}}, m.use(second).Interfaces, want)
	}
}

func TestAnInterfaceInAnotherNamespaceIsBusy(t *testing.T) {
	m := newMachine(t)
	m.mkdir(first.Dir() + "/net")
	m.mkdir(second.Dir())
	assert.Equal(t, []Interface{{Name: "(hidden)", Busy: []string{"its interface is in another network namespace"}}}, m.use(first).Interfaces)
	assert.Empty(t, m.use(second).Interfaces)
}

func TestAnRDMADeviceIsBusyWhileAProcessHasItOpen(t *testing.T) {
	m := newMachine(t)
	m.add("infiniband_verbs", atFirst+"/infiniband_verbs/uverbs0", "dev=231:192", "ibdev=mlx5_0")
	m.add("infiniband_verbs", atSecond+"/infiniband_verbs/uverbs1", "dev=231:193", "ibdev=mlx5_1")
	m.process(30, "mpirun", "/dev/infiniband/uverbs0", "/dev/infiniband/uverbs0")
	assert.Equal(t, []Interface{{Name: "mlx5_0", Busy: []string{"mlx5_0 does RDMA for mpirun (pid 30)"}}}, m.use(first).Interfaces)
	assert.Empty(t, m.use(second).Interfaces)
}

func TestANetworkRootIsTracedToItsInterface(t *testing.T) {
	const nfs = " rw - nfs4 files:/root rw,clientaddr=198.51.100.4,addr=192.0.2.1"
	for name, c := range map[string]struct {
		arrange func(m *machine)
		want    [2]bool
	}{
		"NFS":                {func(m *machine) { m.mounts("1", "1 0 0:20 / /"+nfs) }, [2]bool{true, false}},
		"NFS for /home only": {func(m *machine) { m.mounts("1", "1 0 8:1 / / rw - ext4 /dev/sda1 rw", "2 1 0:20 / /home"+nfs) }, [2]bool{}},
		"NFS below an overlay": {func(m *machine) {
			m.mounts("1", "1 0 0:21 / / rw - overlay overlay rw,lowerdir=/run/base/a,upperdir=/run/rw", "2 1 0:20 / /run/base"+nfs)
		}, [2]bool{true, false}},
		"NFS over IPv6": {func(m *machine) {
			m.mounts("1", "1 0 0:20 / / rw - nfs files:/root rw,addr=2001:db8::1")
			m.address("eno2", "2001:db8::4")
			m.connect("tcp6", "2001:db8::4", "2001:db8::1")
		}, [2]bool{false, true}},
		"NFS without a connection": {func(m *machine) { m.mounts("1", "1 0 0:20 / /"+nfs); m.put("/proc/net/tcp", "") }, [2]bool{true, true}},
		"LVM on iSCSI": {func(m *machine) {
			const disk = "platform/host3/session2/target3:0:0/3:0:0:1/block/sdb"
			m.add("block", disk, "dev=8:16")
			m.add("block", disk+"/sdb1", "dev=8:17")
			m.add("block", "virtual/block/dm-0", "dev=253:0", "slaves/sdb1=")
			m.put("/sys/class/iscsi_connection/connection2:0/persistent_address", "192.0.2.1")
			m.mounts("1", "1 0 253:0 / / rw - xfs /dev/mapper/vg-root rw")
		}, [2]bool{true, false}},
		"NVMe over TCP": {func(m *machine) {
			m.add("block", "virtual/nvme-fabrics/ctl/nvme0/nvme0c0n1", "device/address=traddr=192.0.2.1,trsvcid=4420")
			m.add("block", "virtual/nvme-subsystem/nvme-subsys0/nvme0n1", "dev=259:1")
			m.mounts("1", "1 0 259:1 / / rw - xfs /dev/nvme0n1 rw")
		}, [2]bool{true, false}},
		"NBD, whose server is unknown": {func(m *machine) {
			m.add("block", "virtual/block/nbd0", "dev=43:0")
			m.mounts("1", "1 0 43:0 / / rw - ext4 /dev/nbd0 rw")
		}, [2]bool{true, true}},
	} {
		m := twoPorts(t)
		m.enslave("eno1", "bond0")
		m.enslave("bond0", "br0")
		m.address("br0", "192.0.2.4")
		m.address("eno2", "198.51.100.4")
		m.connect("tcp", "192.0.2.4", "192.0.2.1")
		c.arrange(m)
		assert.Equal(t, c.want, [2]bool{m.use(first).Interfaces[0].CarriesRoot, m.use(second).Interfaces[0].CarriesRoot}, name)
	}
}

func TestANetworkRootIsTracedThroughOpenVSwitch(t *testing.T) {
	m := twoPorts(t)
	m.enslave("eno1", "ovs-system")
	m.add("net", "virtual/net/br-ex")
	m.address("br-ex", "192.0.2.4")
	m.mounts("1", "1 0 0:20 / / rw - nfs files:/root rw,addr=192.0.2.1")
	assert.True(t, m.use(first).Interfaces[0].CarriesRoot)
	assert.False(t, m.use(second).Interfaces[0].CarriesRoot)
}
