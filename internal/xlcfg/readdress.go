package xlcfg

import (
	"fmt"
	"maps"
	"strings"

	"github.com/pcipass/pcipass/pci"
)

// Readdress gives entries their cards' new slots. Functions, wildcards, guest slots and options stay as they are written.
func Readdress(text []byte, moves pci.Moves) ([]byte, error) {
	e := edit(text, nil)
	e.readdress(moves)
	return e.result()
}

func (e *editor) readdress(moves pci.Moves) {
	if e.err != nil {
		return
	}
	text, shift := e.text, 0
	for _, l := range e.lists {
		for _, it := range l.items {
			to := moves.Of(it.spec.functions[0])
			if to == it.spec.functions[0] {
				continue
			}
			if to.Domain > maxDomain {
				e.err = &Error{Reason: fmt.Sprintf("Xen cannot name %s: its domains end at ffff", to)}
				return
			}
			inside := it.inside()
			old := e.text[inside.start:inside.end]
			slot := specForm.FindStringSubmatchIndex(old)[2*specForm.SubexpIndex("slot"):]
			moved := old[:slot[0]] + slotLike(old[slot[0]:slot[1]], to) + old[slot[1]:]
			text = splice(text, span{inside.start + shift, inside.end + shift}, moved)
			shift += len(moved) - len(old)
		}
	}
	e.set(text)
}

// slotLike writes a slot with a domain where the old one had it, or where it is needed.
func slotLike(old string, to pci.Address) string {
	slot := fmt.Sprintf("%02x:%02x", to.Bus, to.Slot)
	if to.Domain != 0 || strings.Count(old, ":") > 1 {
		return fmt.Sprintf("%04x:%s", to.Domain, slot)
	}
	return slot
}

// slots has one address for each item, since what a wildcard stands for changes with its slot.
func (c *Config) slots() []pci.Address {
	var slots []pci.Address
	for _, l := range c.lists {
		for _, it := range l.items {
			first := it.spec.functions[0]
			if it.spec.wildcard {
				first = first.Function0()
			}
			slots = append(slots, first)
		}
	}
	return slots
}

// movesBetween is nil unless Readdress leads from one config to what the other means.
func movesBetween(from, to *editor) pci.Moves {
	moves, moved := pci.MovesBetween(from.slots(), to.slots()), *from
	if moves == nil {
		return nil
	}
	if moved.readdress(moves); moved.err != nil || !maps.Equal(moved.byAddress(), to.byAddress()) {
		return nil
	}
	return moves
}

// followMoves is follow for a change that Readdress made.
func (e *editor) followMoves(from *editor, moves pci.Moves) ([]byte, error) {
	pending, err := moves.Pending(from.slots(), e.slots())
	if err != nil {
		return nil, &Error{Reason: err.Error()}
	}
	if pending {
		e.readdress(moves)
	}
	return e.result()
}
