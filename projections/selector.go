package projections

import (
	"slices"

	"ebb/eventlog/event"
	"ebb/retention"
)

// StoredForms returns the forms in which a field of some format and type stores
// a value that a user typed. With no type it returns those of every format and type.
// A time with no offset has a form for each of the zones, or for UTC if there is none.
type StoredForms func(format event.Format, fieldType, value string, zones []string) []string

// SelectorOf returns the matcher for a stored selector.
func SelectorOf(s event.Selector) retention.Selector {
	selector := retention.Selector{Message: s.Message, Channel: s.Channel, Tenant: s.Tenant}
	for _, t := range s.Where {
		selector.Where = append(selector.Where, retention.Term(t))
	}
	return selector
}

// Forms is the retention.Forms of the channels as the log last defined them,
// so it also serves a channel that has left the project.
func (s *Store) Forms(channel string, t retention.Term) []string {
	d := s.Defined(channel)
	i := slices.Index(d.Fields, t.Field)
	// Format 1 recorded no types, and after an edit some rows still have the old type's form.
	if i < 0 || i >= len(d.Types) || d.Derivation == "" {
		return s.AnyForms(channel, t)
	}
	return s.options.Forms(d.Format, d.Types[i], t.Value, d.Zones[max(len(d.Zones)-1, 0):])
}

// AnyForms is the retention.Forms for fields whose type is not known.
func (s *Store) AnyForms(_ string, t retention.Term) []string {
	return s.options.Forms(0, "", t.Value, Look(s, everyZone))
}

// everyZone lists the time zones that a stored or archived field may have been read in.
func everyZone(c *event.Checkpoint) []string {
	zones := []string{"UTC"}
	for _, d := range c.Defined {
		for _, zone := range d.Zones {
			if !slices.Contains(zones, zone) {
				zones = append(zones, zone)
			}
		}
	}
	return zones
}

// AncestorsOf gives a message's ancestors as a selector reads them.
func AncestorsOf(stored []event.Ancestor) (ancestors []retention.Ancestor) {
	for _, a := range stored {
		ancestors = append(ancestors, retention.Ancestor(a))
	}
	return ancestors
}
