package query

import (
	"context"
	"errors"
	"slices"

	"ebb/engine/access"
	"ebb/engine/search"
	"ebb/projections"
)

// Audit lists audit entries.
func (r *Reader) Audit(ctx context.Context, caller access.Caller, req AuditRequest) (result AuditResult, err error) {
	f := projections.EntryFilter{
		Action: string(req.Action), Actor: req.Actor, Channel: req.Channel, Message: req.Message, Before: req.Before,
		Since: projections.Millis(req.Since.Time),
	}
	if !req.Until.IsZero() {
		f.Until = req.Until.UnixMilli() - 1
	}
	if f.Tags, err = r.tagsAskedFor(caller, req); err != nil {
		return result, err
	}
	if err := errors.Join(r.Auditor.RecordDrops(), r.Store.FlushedAll()); err != nil {
		return result, err
	}
	switch {
	case req.Kept:
		result.Entries, err = r.Store.EntriesKept(f, req.Limit+1)
	case len(f.Tags) > 0 && slices.Contains(removals, req.Action):
		result.Entries, result.Traced, err = r.traceRemovals(ctx, caller,
			search.Filter{Tenant: req.Tenant, Where: req.Where}, f, req.Limit+1)
	default:
		result.Entries, err = r.Store.Entries(f, req.Limit+1)
	}
	if len(result.Entries) > req.Limit {
		result.Entries = result.Entries[:req.Limit]
		result.Next = &result.Entries[req.Limit-1].ID
	}
	return result, err
}

// tagsAskedFor returns, for the tenant and each term, the tags of which an entry must have one.
func (r *Reader) tagsAskedFor(caller access.Caller, req AuditRequest) (choices []string, err error) {
	if req.Tenant != "" {
		choices = append(choices, r.Auditor.TenantChoices(req.Tenant))
	}
	for _, m := range req.Where {
		q, err := r.Finder.Everywhere(caller, search.Selector{Where: search.Where{m}}.Stored())
		switch {
		case slices.Contains(r.Auditor.TenantFields(), m.Field), err != nil && m.Field == "tenant":
			choices = append(choices, r.Auditor.TenantChoices(m.Value))
		case err != nil:
			return nil, err
		default:
			choices = append(choices, r.Auditor.TagChoices(q.Selector)...)
		}
	}
	return choices, nil
}
