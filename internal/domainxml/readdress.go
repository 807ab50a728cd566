package domainxml

import (
	"slices"

	"github.com/pcipass/pcipass/pci"
)

// Readdress returns the text in which entries have their cards' new slots. Only the numbers that differ are written.
func (d *Domain) Readdress(moves pci.Moves) ([]byte, error) {
	ed := d.edit()
	ed.readdress(moves)
	return ed.result()
}

func (ed *editor) readdress(moves pci.Moves) {
	for i, e := range ed.entries {
		old := addressAttrs(e.host)
		for pair := range slices.Chunk(addressAttrs(moves.Of(e.host)), 2) {
			if name, value := pair[0], pair[1]; old[1] != value {
				ed.setAttr(ed.entries[i].child("source").child("address"), name, value)
			}
			old = old[2:]
		}
	}
}

// inOrder lists the host's functions as the entries stand, which libvirt keeps.
func (d *Domain) inOrder() []pci.Address {
	var list []pci.Address
	for _, e := range d.entries {
		list = append(list, e.host)
	}
	return list
}
