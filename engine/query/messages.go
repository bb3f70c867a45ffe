// Package query owns the reads of messages, archives and audit entries. A read commits nothing but its audit entry.
package query

import (
	"context"
	"slices"
	"time"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/fault"
	"ebb/engine/lookup"
	"ebb/engine/place"
	"ebb/engine/project"
	"ebb/engine/search"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Reader answers reads.
type Reader struct {
	Store    *projections.Store
	Settings *project.Tracker
	Auditor  *auditlog.Auditor
	Finder   *search.Finder
	Archive  *place.Archives
	Lookups  *lookup.Service
	Now      func() time.Time
}

// Messages lists or counts messages.
func (r *Reader) Messages(ctx context.Context, caller access.Caller, req MessagesRequest) (result MessagesResult, err error) {
	q, err := r.Finder.AuditedFilter(ctx, caller, req.Filter, audit.Search)
	if err != nil {
		return result, err
	}
	err = q.OnlyDestination(req.Destination)
	if err == nil && !req.Count {
		result.Columns, err = r.columns(caller, req, q.Filter.Channels)
	}
	if err != nil {
		return result, r.Auditor.Refuse(q.Entry(caller, audit.Search, nil), err)
	}
	q.Filter.Before = req.Before
	var listed []*projections.Row
	results := 0
	if req.Count {
		results, err = q.Count(ctx, caller.Progress)
		result.Count = &results
	} else {
		listed, err = r.list(ctx, caller, q, req, &result)
		results = len(result.Messages)
	}
	if err == nil && len(caller.Tenants) == 0 {
		result.Unsearched, _, err = q.Gaps()
	}
	if err != nil {
		return MessagesResult{}, fault.Explain(err)
	}
	searched := q.Entry(caller, audit.Search, audit.Detail{"results": audit.Int(results)})
	if len(req.Fields) == 0 && !slices.ContainsFunc(result.Messages, func(m Message) bool { return len(m.Fields) > 0 }) {
		result.Columns = nil
	}
	if result.Columns != nil {
		searched.Detail["columns"] = audit.List(result.Columns...)
	}
	if req.Text == "" && len(req.Fields) == 0 {
		return result, r.Auditor.Record(searched)
	}
	return result, r.Auditor.RecordSeen(searched, listed) // a match, or a field, tells something of a message's content
}

func (r *Reader) list(
	ctx context.Context, caller access.Caller, q *search.Query, req MessagesRequest, result *MessagesResult,
) (listed []*projections.Row, err error) {
	holds, err := r.Store.CurrentHolds()
	if err != nil {
		return nil, err
	}
	for row, err := range q.Rows(ctx, caller.Progress) {
		if err != nil {
			return nil, err
		}
		if len(result.Messages) == req.Limit {
			result.Next = &result.Messages[req.Limit-1].ID
			break
		}
		holding, err := holds.On(row)
		// Retention keeps a row whose holds cannot be told, so that is how it is shown.
		m := describe(row, err != nil || holding.Any())
		// Damaged content must not hide a list from someone who asked for none of it.
		if m.Fields, err = r.cells(row, result.Columns); err != nil && len(req.Fields) > 0 {
			return nil, err
		}
		result.Messages = append(result.Messages, m)
		listed = append(listed, row)
	}
	return listed, nil
}

func describe(row *projections.Row, held bool) Message {
	m := Message{
		ID: row.ID, Channel: row.Channel, Format: row.Format.String(), Status: row.Status().String(),
		Received: projections.Time(row.Received), LastActive: projections.Time(row.LastActive()), Size: row.Size,
		Generation: row.Replays + 1, Duplicate: row.DuplicateOf != 0, DuplicateOf: row.DuplicateOf, Held: held,
		ContentDropped: row.Dropped != 0, ContentDroppedAt: projections.Time(row.Dropped), Supersedes: row.Supersedes,
		Superseded: row.Superseded != 0, Restored: projections.Time(row.Restored),
	}
	if n := len(row.Ancestors); n > 0 {
		m.Parent = row.Ancestors[n-1].ID
	}
	if row.Outcome == event.Failed {
		m.Code = row.Code
	}
	for _, d := range row.Deliveries {
		if d.IsFailed() {
			m.Code = d.Code
			m.FailedAt = append(m.FailedAt, d.Destination)
		}
	}
	m.FailedAt = slices.Compact(m.FailedAt)
	return m
}
