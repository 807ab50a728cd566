package domainxml

import (
	"encoding/xml"
	"strings"
)

// Renamed gives the domain's XML with another name, and every other byte as it is.
func (d *Domain) Renamed(name string) ([]byte, error) {
	var escaped strings.Builder
	if err := xml.EscapeText(&escaped, []byte(name)); err != nil {
		return nil, err
	}
	ed, e := d.edit(), d.root.child("name")
	ed.splice(e.opened, e.closing, escaped.String())
	return ed.result()
}
