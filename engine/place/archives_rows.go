package place

import (
	"context"

	"ebb/archive"
	"ebb/engine/project"
	"ebb/engine/search"
	"ebb/eventlog/event"
	"ebb/projections"
	"ebb/retention"
)

// TableRows is what Archives asks of the project's tables about their archived rows.
type TableRows interface {
	// LearnTypes asks the tables in a selector's reach for their columns' types, which say how values are compared.
	LearnTypes(context.Context, retention.Selector)
	// Reread reads a row by today's settings.
	Reread(*archive.Row) (fields map[string][]string, tenant string)
	Matcher(*archive.Row) RowMatcher
	// ArchivedKey returns a row's key, and HeldRows what holds each of a table's rows that has one of the keys.
	ArchivedKey(*archive.Row) string
	HeldRows(ctx context.Context, table string, keys []string) (map[string]projections.Holding, error)
}

// RowMatcher compares one archived row, as Reread gave it, in the way that its table compares its own.
type RowMatcher interface {
	// Picks reports whether a selector picks the row or, if not, whether that cannot be known.
	Picks(selector retention.Selector, tenant string, fields event.Fields) (picks, inDoubt bool)
	// AddHolds adds to some ids those of the holds that name a value which the row has, or may have.
	AddHolds(ids []uint64, holds *projections.Holds, tenant string, fields event.Fields) []uint64
}

// picks reports whether a query picks a line of an archive or, if not, whether that cannot be known.
func (a *Archives) picks(q *search.Query, row *archive.Row, r *project.Reading) (picks, inDoubt bool) {
	if row.ID < event.FirstRowID || q.Message != 0 {
		return q.Picks(row, r), q.CannotSearch(row)
	}
	return a.Rows.Matcher(row).Picks(projections.SelectorOf(q.Selector), r.Secret.Tenant, r.Fields)
}

// learnTypes prepares to search the archives for a query.
func (a *Archives) learnTypes(ctx context.Context, q *search.Query) {
	if a.Settings.Current().Archive != nil && (q.Tenant != "" || len(q.Where) > 0) {
		a.Rows.LearnTypes(ctx, projections.SelectorOf(q.Selector))
	}
}
