package auditlog

import (
	"cmp"
	"context"
	"strings"

	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// SelectorOf returns the selector that an entry names.
func SelectorOf(entry audit.Entry) event.TaggedSelector {
	return event.TaggedSelector{Message: entry.Message, Channel: entry.Channel, Tags: TagChoicesOf(entry)}
}

// ValueSearch learns the values that some selectors name by tags, from messages that have them.
type ValueSearch struct {
	store  *projections.Store
	wanted map[string]bool
	found  map[string]event.Term
}

// NewValueSearch has found nothing yet.
func NewValueSearch(store *projections.Store, selectors ...event.TaggedSelector) *ValueSearch {
	v := &ValueSearch{store: store, wanted: map[string]bool{}, found: map[string]event.Term{}}
	for _, s := range selectors {
		for _, choice := range s.Tags {
			if !HasSeveralForms(choice) {
				v.wanted[choice] = true
			}
		}
	}
	return v
}

// HasSeveralForms reports whether channels store a value in several forms. It cannot be typed again from one of them.
func HasSeveralForms(choice string) bool { return strings.Contains(choice, "|") }

// Done reports whether nothing is left to look for.
func (v *ValueSearch) Done() bool { return len(v.found) == len(v.wanted) }

// See looks at one message's values, and reports whether the search is done.
func (v *ValueSearch) See(values projections.Values) (done bool) {
	for i, tag := range v.store.AuditTags(values) {
		if v.wanted[tag] {
			v.found[tag] = values[i]
		}
	}
	return v.Done()
}

// SeeStored looks at the stored messages.
func (v *ValueSearch) SeeStored(ctx context.Context) error {
	if err := v.store.Flushed(); err != nil {
		return err
	}
	for row, err := range v.store.Rows(projections.Filter{Hidden: true}) {
		if err = cmp.Or(err, ctx.Err()); err != nil || v.Done() {
			return err
		}
		values, err := v.store.Values(row)
		if projections.UnlessGone(err) != nil {
			return err
		}
		v.See(values)
	}
	return nil
}

// Selector returns a selector with its values, if each was found.
func (v *ValueSearch) Selector(tagged event.TaggedSelector) (s event.Selector, whole bool) {
	s = event.Selector{Message: tagged.Message, Channel: tagged.Channel}
	for _, choice := range tagged.Tags {
		term, found := v.found[choice]
		switch {
		case !found:
			return s, false
		case term.Field == "":
			s.Tenant = term.Value
		default:
			s.Where = append(s.Where, term)
		}
	}
	return s, true
}
