package search

import (
	"bytes"
	"context"
	"iter"
	"slices"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/fault"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Filter is Query for the filters of `messages`.
func (finder *Finder) Filter(ctx context.Context, caller access.Caller, f Filter) (*Query, error) {
	if f.Tenant != "" || len(f.Where) > 0 || len(caller.Tenants) > 0 {
		finder.Settings.AwaitEdit(ctx)
		if err := finder.Settings.AwaitDerived(ctx, f.Channel); err != nil {
			return nil, err
		}
	}
	q, err := finder.query(caller, Selector{Channel: f.Channel, Tenant: f.Tenant, Where: f.Where}.Stored(), scope{})
	if err != nil {
		return nil, err
	}
	if status, ok := event.ParseStatus(f.Status); ok {
		q.Filter.Statuses = []event.Status{status}
	}
	if !f.Since.IsZero() {
		q.Filter.Since = f.Since.UnixMilli()
	}
	if !f.Until.IsZero() {
		q.Filter.Until = f.Until.UnixMilli() - 1
	}
	if f.Text != "" {
		q.text = bytes.ToLower([]byte(f.Text))
	}
	return q, nil
}

// AuditedFilter is Filter with its auditing: a refusal, and a scan of content before it begins.
func (finder *Finder) AuditedFilter(
	ctx context.Context, caller access.Caller, f Filter, action audit.Action,
) (*Query, error) {
	q, err := finder.Filter(ctx, caller, f)
	if err != nil {
		return nil, finder.Auditor.Refuse(auditlog.Entry(caller, action, finder.Store.KnownChannel(f.Channel), nil), err)
	}
	if q.text != nil {
		err = finder.Auditor.Record(q.Entry(caller, audit.ContentView, audit.Detail{"scan": audit.Bool(true)}))
	}
	return q, err
}

// Sees reports whether a row is open to a caller.
func (finder *Finder) Sees(caller access.Caller, row *projections.Row) bool {
	if row == nil || !caller.SeesChannel(row.Channel) {
		return false
	}
	ownsRow := func(tenant string) bool { return tenant != "" && row.Tenant == finder.Store.TenantTag(tenant) }
	return len(caller.Tenants) == 0 || slices.ContainsFunc(caller.Tenants, ownsRow)
}

// RefusedEntry is an audit entry for a hold or a purge that has no query, having been refused.
func (finder *Finder) RefusedEntry(caller access.Caller, action audit.Action, s Selector) audit.Entry {
	return finder.Auditor.Selecting(auditlog.Entry(caller, action, finder.Store.KnownChannel(s.Channel), nil), s.Stored())
}

// WasReceived refuses an id that no message has had. One that is gone may still be in an archive.
func (finder *Finder) WasReceived(id uint64) error {
	next, err := finder.Store.NextID()
	if err != nil || id == 0 {
		return err
	}
	for _, err := range finder.withDescendants(id) {
		return err
	}
	if id >= next || finder.Settings.Current().Archive == nil {
		return fault.NoSuchMessage(id)
	}
	return nil
}

// withDescendants yields a message, if it is stored, and those that were made from it.
func (finder *Finder) withDescendants(id uint64) iter.Seq2[*projections.Row, error] {
	return func(yield func(*projections.Row, error) bool) {
		row, err := finder.Store.Row(id)
		if row == nil && err == nil || yield(row, err) {
			finder.Store.Linked(finder.Store.Tags.Ancestor(id))(yield)
		}
	}
}

// Named yields the rows of some ids, in order. It calls missing with each that is not there for the caller.
func (finder *Finder) Named(caller access.Caller, ids []uint64, missing func(id uint64)) iter.Seq2[*projections.Row, error] {
	return func(yield func(*projections.Row, error) bool) {
		if err := finder.Store.Applied(); err != nil {
			yield(nil, err)
			return
		}
		for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
			row, err := finder.Store.Row(id)
			if err == nil && !finder.Sees(caller, row) {
				missing(id)
			} else if !yield(row, err) || err != nil {
				return
			}
		}
	}
}
