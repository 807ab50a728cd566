package pci

// resetBugs lists, by ranges of product ids, AMD's GPUs that often fail to come back from a reset.
var resetBugs = []struct {
	first, last ID
	name        string
}{
	{0x67c0, 0x67ff, "Polaris"}, {0x6980, 0x699f, "Polaris"}, {0x6fdf, 0x6fdf, "Polaris"},
	{0x6860, 0x687f, "Vega 10"}, {0x66a0, 0x66af, "Vega 20"},
	{0x7310, 0x731f, "Navi 10"}, {0x7340, 0x734f, "Navi 14"}, {0x7360, 0x7362, "Navi 12"},
}

// ResetBug names the family of a GPU that often fails to come back from a reset. For any other model it is empty.
func (m Model) ResetBug() string {
	for _, f := range resetBugs {
		if m.Vendor == ATI && f.first <= m.Product && m.Product <= f.last {
			return f.name
		}
	}
	return ""
}
