package search

import (
	"context"
	"iter"
	"slices"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/bulk"
	"ebb/projections"
	"ebb/retention"
)

// matches tests one row against the selector and the caller's reach.
func (q *Query) matches(row *projections.Row) (bool, error) {
	if !q.looksIn(row.Channel) {
		return false, nil
	}
	if q.tenants != nil && !slices.Contains(q.tenants, row.Tenant) {
		return false, nil
	}
	found, err := q.selector.Matches(q.subject(row), q.forms)
	if found && q.text != nil {
		found, err = q.contains(row)
	}
	return found, projections.UnlessGone(err)
}

// subject answers for a row from its tags where it can, so that few rows are decrypted.
func (q *Query) subject(row *projections.Row) retention.Subject {
	has := func(name, value string) (bool, error) {
		d := q.defined[row.Channel]
		tags := q.tags[storedValue{row.Channel, name, value}]
		switch {
		// The key and the tenant outlive content, so they are found even once it is dropped.
		case d.Key == name && row.Key == tags.key:
			return true, nil
		case d.Tenant == name && row.Dropped != 0 && row.Tenant == tags.tenant:
			return true, nil
		case slices.Contains(d.Index, name):
			return slices.Contains(row.Tags, tags.field), nil
		}
		return q.finder.Store.HasField(row, name, value)
	}
	return retention.Subject{
		ID: row.ID, Channel: row.Channel, Ancestors: projections.AncestorsOf(row.Ancestors),
		OfTenant: func(string) bool { return row.OfTenant(q.tenant) }, Has: has,
	}
}

// scans reports whether the filter alone does not decide, so that rows must be looked at one by one.
func (q *Query) scans() bool {
	return q.text != nil || q.tenants != nil || q.Message != 0 || len(q.Where) > 0 || q.descendants
}

// Rows yields the rows that match, as of now.
func (q *Query) Rows(ctx context.Context, progress access.ProgressFunc) iter.Seq2[*projections.Row, error] {
	return func(yield func(*projections.Row, error) bool) {
		for row, err := range q.tested(q.candidates(ctx, progress)) {
			if err != nil {
				yield(nil, err)
				return
			} else if row != nil && !yield(row, nil) {
				return
			}
		}
	}
}

// candidates yields the rows that the indexes cannot rule out. Its reader stops at an error.
func (q *Query) candidates(ctx context.Context, progress access.ProgressFunc) iter.Seq2[*projections.Row, error] {
	return func(yield func(*projections.Row, error) bool) {
		if err := q.finder.Store.Flushed(); err != nil {
			yield(nil, err)
			return
		}
		rows := q.finder.Store.Rows(q.Filter)
		if q.Message != 0 {
			rows = q.finder.withDescendants(q.Message)
		}
		seen := int64(0)
		for row, err := range rows {
			seen++
			if err == nil && seen%1024 == 0 {
				progress("searching", seen, 0)
				err = ctx.Err()
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

// tested yields each row that matches, and nil for each that does not. Rows that may have to be decrypted are
// tested on all processors.
func (q *Query) tested(rows iter.Seq2[*projections.Row, error]) iter.Seq2[*projections.Row, error] {
	test := func(row *projections.Row) (*projections.Row, error) {
		found, err := q.matches(row)
		if !found {
			return nil, err
		}
		return row, err
	}
	switch {
	case q.text != nil:
		return bulk.Map(rows, func(row *projections.Row) int64 { return row.Size }, test)
	case len(q.Where) > 0:
		return bulk.Map(rows, func(row *projections.Row) int64 { return int64(row.Fields.Len) }, test)
	}
	return func(yield func(*projections.Row, error) bool) {
		for row, err := range rows {
			if err == nil {
				row, err = test(row)
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

// Count counts the rows that match.
func (q *Query) Count(ctx context.Context, progress access.ProgressFunc) (n int, err error) {
	if !q.scans() {
		if err := q.finder.Store.Flushed(); err != nil {
			return 0, err
		}
		n, err := q.finder.Store.Count(q.Filter)
		return int(n), err
	}
	for _, err := range q.Rows(ctx, progress) {
		n++
		if err != nil {
			return 0, err
		}
	}
	return n, nil
}

// Entry is an audit entry that names what the query asked for, by tags.
func (q *Query) Entry(caller access.Caller, action audit.Action, detail audit.Detail) audit.Entry {
	return q.finder.Auditor.Selecting(auditlog.Entry(caller, action, q.Channel, detail), q.Selector)
}
