package purge

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/deletion"
	"ebb/engine/fault"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// closeTenant refuses the tenant's messages from now on. It returns once those
// that were being stored have landed, so that the purge which follows finds them all.
func (p *purge) closeTenant() error {
	purger := p.purger
	closed := &event.TenantClosed{
		Tag: purger.Auditor.TenantTag(p.Query.Tenant), At: purger.Now().UnixMilli(), Actor: p.Caller.Actor,
	}
	entry := auditlog.Entry(p.Caller, audit.TenantClose, "", audit.Detail{"reason": audit.Text(p.Began.Reason)})
	if err := errors.Join(purger.Auditor.Record(auditlog.Tagged(entry, []string{closed.Tag}), closed), purger.Store.Applied()); err != nil {
		return err
	}
	purger.Settings.AwaitReceiving()
	return nil
}

func (purger *Purger) closedTenants() (map[string]event.TenantClosed, error) {
	err := purger.Store.Applied()
	return projections.Look(purger.Store, func(s *event.Checkpoint) map[string]event.TenantClosed { return maps.Clone(s.Closed) }), err
}

func describeClosed(c event.TenantClosed) ClosedTenant {
	return ClosedTenant{Tag: c.Tag, Closed: projections.Time(c.At), Actor: c.Actor, Refused: c.Refused}
}

// ClosedTenants lists the closed tenants, newest first. The store no longer knows their names.
func (purger *Purger) ClosedTenants(context.Context, access.Caller, access.None) (result ClosedTenantsResult, err error) {
	all, err := purger.closedTenants()
	newestFirst := func(a, b event.TenantClosed) int { return cmp.Or(cmp.Compare(b.At, a.At), cmp.Compare(a.Tag, b.Tag)) }
	for _, closed := range slices.SortedFunc(maps.Values(all), newestFirst) {
		result.Tenants = append(result.Tenants, describeClosed(closed))
	}
	return result, err
}

// ReopenTenant takes a closed tenant's messages again.
func (purger *Purger) ReopenTenant(_ context.Context, caller access.Caller, req ReopenRequest) (ClosedTenant, error) {
	tag := purger.Auditor.TenantTag(req.Tenant)
	entry := auditlog.Tagged(auditlog.Entry(caller, audit.TenantReopen, "", nil), []string{tag})
	all, err := purger.closedTenants()
	if err != nil {
		return ClosedTenant{}, err
	}
	closed, found := all[tag]
	if !found {
		notClosed := fault.Errorf(fault.NotFound, fault.CodeNotFound, "that tenant is not closed").
			WithHint("give its name as the purge had it, case included")
		return ClosedTenant{}, purger.Auditor.Refuse(entry, notClosed)
	}
	entry.Detail["refused"] = audit.Int(closed.Refused)
	if req.Reason != "" {
		entry.Detail["reason"] = audit.Text(deletion.WithoutTenant(req.Reason, req.Tenant))
	}
	err = purger.Auditor.Record(entry, &event.TenantReopened{Tag: tag})
	return describeClosed(closed), errors.Join(err, purger.Store.Applied())
}
