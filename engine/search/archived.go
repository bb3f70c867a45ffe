package search

import (
	"slices"
	"strings"
	"time"

	"ebb/archive"
	"ebb/engine/project"
	"ebb/projections"
	"ebb/retention"
)

// Picks reports whether the selector takes in a line of an archive, as it was read.
func (q *Query) Picks(row *archive.Row, r *project.Reading) bool {
	subject := retention.PlainSubject(row.ID, row.Channel, "", r.Fields.Get)
	subject.Ancestors = projections.AncestorsOf(row.Ancestors)
	subject.OfTenant = func(name string) bool { return name == r.Secret.Tenant || slices.Contains(r.Secret.Tenants, name) }
	// A subject whose fields are at hand cannot fail.
	picked, _ := q.selector.Matches(subject, q.forms)
	return picked
}

// Archived is what the archives have of the messages that a query picks.
type Archived struct {
	// Messages counts them by channel, each once.
	Messages map[string]int
	// Rows is the part of those that is tables' rows.
	Rows int
	// Files counts the archives that have any, and Oldest is when the first of those was written.
	Files  int
	Oldest time.Time
	// Holds has the holds that cover any of them.
	Holds map[uint64]bool
	// Gaps is the archives that are missing or cannot be read.
	Gaps []Unsearched
}

// MayPick reports whether the selector can pick any of some messages of a channel, given only a test of
// whether any of them may have a value, as its tenant or in some field.
func (q *Query) MayPick(channel string, mayHave func(value string) bool) bool {
	if q.Tenant != "" && !mayHave(q.Tenant) && !mayHave(strings.TrimSpace(q.Tenant)) {
		return false
	}
	for _, t := range q.selector.Where {
		if !slices.ContainsFunc(q.forms(channel, t), mayHave) {
			return false
		}
	}
	return true
}
