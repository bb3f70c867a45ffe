package search

import (
	"slices"
	"strings"

	"ebb/engine/fault"
	"ebb/projections"
)

// OnlyDestination keeps the query to messages with a delivery to a destination. Its status is then that delivery's.
// It refuses a name that no channel in reach has, or has a stored delivery to.
func (q *Query) OnlyDestination(name string) error {
	q.Filter.Destination = name
	var names []string
	for _, c := range q.finder.Settings.Current().Channels {
		for _, d := range c.Destinations {
			if q.looksIn(c.Name) {
				names = append(names, d.Name)
			}
		}
	}
	if name == "" || slices.Contains(names, name) {
		return nil
	}
	if err := q.finder.Store.Flushed(); err != nil {
		return err
	}
	stored, err := q.finder.Store.Count(projections.Filter{Channels: q.Filter.Channels, Destination: name})
	if stored > 0 || err != nil {
		return err
	}
	return NoSuchDestination(name, names)
}

// NoSuchDestination is the error for a name that is not among the known ones.
func NoSuchDestination(name string, known []string) error {
	hint := "the destinations are: " + strings.Join(slices.Compact(slices.Sorted(slices.Values(known))), ", ")
	if len(known) == 0 {
		hint = "there are no destinations"
	}
	return fault.Errorf(fault.NotFound, "no-destination", "there is no destination %q", name).WithHint(hint)
}
