package usage

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

const fabrics = "virtual/nvme-fabrics/ctl/"

func TestADiskOverFibreChannelIsBehindItsHBA(t *testing.T) {
	const target = "device/address=traddr=nn-0x200000a098000001:pn-0x10000090fa0000bb,host_traddr="
	want := []Disk{{Name: "nvme0n1", Busy: []string{"nvme0n1p1 is mounted on /"}}}
	arrange := func(disk string) *machine {
		m := newMachine(t)
		m.add("fc_host", atFirst+"/host1/fc_host/host1", "port_name=0x10000090fa0000aa")
		m.add("fc_host", atSecond+"/host2/fc_host/host2", "port_name=0x10000090fa0000bb")
		m.add("block", disk+"/nvme0n1p1", "dev=259:1")
		m.mounts("self", "1 0 259:1 / / rw - xfs /dev/nvme0n1p1 rw")
		return m
	}

	m := arrange(fabrics + "nvme0/nvme0n1")
	m.add("block", fabrics+"nvme0/nvme0n1", "dev=259:0", "device/transport=fc", target+"nn-20000090FA0000AA:pn-10000090FA0000AA")
	assert.Equal(t, want, m.use(first).Disks)
	assert.Empty(t, m.use(second).Disks)

	const head = "virtual/nvme-subsystem/nvme-subsys0/nvme0n1"
	m = arrange(head)
	m.add("block", head, "dev=259:0")
	m.add("block", fabrics+"nvme0/nvme0c0n1", "device/transport=fc", target+"nn-0x20000090fa0000aa:pn-0x10000090fa0000aa")
	m.add("block", fabrics+"nvme1/nvme0c1n1", "device/transport=fc", target+"nn-0x20000090fa0000bb:pn-0x10000090fa0000bb")
	assert.Equal(t, want, m.use(first).Disks)
	assert.Equal(t, want, m.use(second).Disks)
}

func TestARootOnAFabricIsTracedToItsInterface(t *testing.T) {
	for _, c := range []struct {
		transport, address string
		want               [2]bool
	}{
		{"tcp", "", [2]bool{true, false}},
		{"tcp", ",src_addr=198.51.100.4", [2]bool{false, true}},
		{"tcp", ",host_iface=eno2", [2]bool{false, true}},
		{"rdma", ",host_traddr=198.51.100.4", [2]bool{false, true}},
		{"rdma", "", [2]bool{true, true}},
		{"loop", "", [2]bool{}},
	} {
		m := twoPorts(t)
		m.address("eno1", "192.0.2.4")
		m.address("eno2", "198.51.100.4")
		m.connect("tcp", "192.0.2.4", "192.0.2.1")
		m.add("block", fabrics+"nvme0/nvme0n1", "dev=259:0", "device/transport="+c.transport, "device/address=traddr=192.0.2.1,trsvcid=4420"+c.address)
		m.mounts("1", "1 0 259:0 / / rw - xfs /dev/nvme0n1 rw")
		assert.Equal(t, c.want, [2]bool{m.use(first).Interfaces[0].CarriesRoot, m.use(second).Interfaces[0].CarriesRoot}, c)
	}
}

func TestARootOverFCoEIsTracedThroughItsVLAN(t *testing.T) {
	m := twoPorts(t)
	m.address("eno2", "198.51.100.4")
	m.mkdir("/sys/class/net/eno1/upper_eno1.100")
	m.add("block", "virtual/net/eno1.100/ctlr_0/host3/rport-3:0-0/target3:0:0/3:0:0:0/block/sda", "dev=8:0")
	m.mounts("1", "1 0 8:0 / / rw - xfs /dev/sda rw")
	assert.True(t, m.use(first).Interfaces[0].CarriesRoot)
	assert.False(t, m.use(second).Interfaces[0].CarriesRoot)
}

func TestAnInterfaceBelowOneInAnotherNamespaceIsBusy(t *testing.T) {
	m := twoPorts(t)
	m.put(MulticastFile, "2    eno1            2     0     01005e000001\n"+
		"3    eno2            2     1     01005e000001\n3    eno2            4     0     0180c200000e")
	assert.Equal(t, []string{"eno1 carries an interface in another network namespace, such as a container's"}, m.use(first).Interfaces[0].Busy)
	assert.Empty(t, m.use(second).Interfaces[0].Busy)

	m.mkdir("/sys/class/net/eno1/upper_eno1.20")
	assert.Equal(t, []string{"eno1 carries eno1.20"}, m.use(first).Interfaces[0].Busy)
}
