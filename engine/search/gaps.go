package search

import (
	"fmt"
	"maps"
	"slices"

	"ebb/archive"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// Gaps names what the selector could not look into.
func (q *Query) Gaps() (gaps []Unsearched, count int, err error) {
	if !q.namesValue() || q.Message != 0 {
		return nil, 0, nil
	}
	totals, err := q.finder.Store.Totals()
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		t, gap := totals[name], Unsearched{Channel: name}
		switch {
		case q.lacking[name] != "":
			gap.Count = int(t.Rows)
			gap.Cause = fmt.Sprintf("the channel does not have %s", q.lacking[name])
		case !q.looksIn(name):
		case t.Unparsed+t.Unreadable > 0:
			gap.Count = int(t.Unparsed + t.Unreadable)
			gap.Cause = "the messages did not parse"
			failed := projections.Filter{
				Channels: []string{name}, Statuses: []event.Status{event.Failed, event.Cleared}, OldestFirst: true,
			}
			for row, err := range q.finder.Store.Rows(failed) {
				if err != nil {
					return nil, 0, err
				} else if row.Unparsed {
					gap.IDs.Add(row.ID)
				}
			}
		}
		if gap.Count > 0 {
			gaps = append(gaps, gap)
			count += gap.Count
		}
	}
	return gaps, count, err
}

// CannotSearch reports whether an archived message may match without the selector being able to tell.
func (q *Query) CannotSearch(row *archive.Row) bool {
	if q.Message != 0 || !q.namesValue() || !row.ContentDropped.IsZero() {
		return false
	}
	return q.lacking[row.Channel] != "" || row.Unparsed && q.looksIn(row.Channel)
}

// Unsearched names what a selector could not look into.
type Unsearched struct {
	Channel string       `json:"channel"`
	File    string       `json:"file,omitempty" doc:"An archive that could not be read."`
	Kind    string       `json:"kind,omitempty" doc:"Set if channel names another kind of place, such as a table."`
	Count   int          `json:"count"`
	IDs     audit.Ranges `json:"ids,omitempty"`
	Cause   string       `json:"cause"`
}

// Untied counts the stored rows that the selector cannot pick, whoever they are about: those with no
// tenant when it names one, and those whose content is gone with a field that it asks for.
func (q *Query) Untied() (count int, err error) {
	if q.Message != 0 {
		return 0, nil
	}
	totals, err := q.finder.Store.Totals()
	for name, t := range totals {
		// What Gaps counts is not counted again.
		if !q.ReachesChannel(name) || q.lacking[name] != "" {
			continue
		}
		inReach := q.looksIn(name)
		switch {
		case q.Tenant != "" && inReach:
			count += int(max(t.Untenanted-t.Unparsed-t.Unreadable, 0))
		case q.Tenant != "":
			count += int(t.Untenanted)
		}
		if inReach && t.Dropped > 0 && q.needsContent(q.defined[name]) {
			dropped, err := q.countDropped(name, t)
			if err != nil {
				return 0, err
			}
			count += dropped
		}
	}
	return count, err
}

// CountsAsUntied reports whether Untied counts a stored row for its dropped content.
func (q *Query) CountsAsUntied(row *projections.Row) bool {
	return row.Dropped != 0 && q.Message == 0 && q.looksIn(row.Channel) && q.needsContent(q.defined[row.Channel]) &&
		(q.Tenant == "" || row.Tenant == q.finder.Store.TenantTag(q.Tenant))
}

// needsContent reports whether the selector asks for a field other than the two that outlive content.
func (q *Query) needsContent(d event.Defined) bool {
	return slices.ContainsFunc(q.Where, func(t event.Term) bool { return t.Field != d.Key && t.Field != d.Tenant })
}

func (q *Query) countDropped(channel string, t projections.Totals) (count int, err error) {
	if q.Tenant == "" {
		return int(t.Dropped), nil
	}
	filter := projections.Filter{
		Channels: []string{channel}, Tags: []keys.Tag{q.finder.Store.TenantTag(q.Tenant)}, Hidden: true,
	}
	for row, err := range q.finder.Store.Rows(filter) {
		if err != nil {
			return 0, err
		}
		if row.Dropped != 0 {
			count++
		}
	}
	return count, nil
}
