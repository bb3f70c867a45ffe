package leftovers

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"ebb/engine/deletion"
	"ebb/engine/place"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
	"ebb/retention"
)

// Expire implements place.Place. A file in processed/ goes with its messages' content, and one in refused/ as a failed
// message does. A closed tenant's messages go at once.
func (l *Leftovers) Expire(ctx context.Context, s *place.Sweep) error {
	for _, r := range Rules(s.Rules.Project) {
		report := retention.FolderReport{Name: r.Name, Before: r.Period().Cutoff(s.Report.At)}
		listed := l.expireClosed(ctx, s, r, &report)
		if expiry := (expiring{r, s.Report.At}); !r.Waits && expiry.opens(time.Unix(0, 0)) {
			pass := l.sweepPass(s, r, expiry)
			pass.archives = r.Refused && s.Rules.Project.Archive != nil
			pass.runInto(ctx, s, &report)
			listed += pass.listed
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if listed > 0 || report.Skipped != "" {
			s.Report.Add(retention.Report{Folders: []retention.FolderReport{report}})
		}
	}
	return nil
}

func (l *Leftovers) sweepPass(s *place.Sweep, r Rule, choose chooser) *folderPass {
	return &folderPass{
		Leftovers: l, rule: r, schema: s.Rules.Project.Schema(r.Channel), choose: choose,
		batch:  deletion.Batch{Caller: s.Caller, Reason: deletion.ByRetention, Detail: audit.Detail{}},
		dryRun: s.Report.DryRun, lock: l.Deleter.Maintain,
	}
}

// runInto runs a sweep's pass, and adds what it did to the folder's report.
func (p *folderPass) runInto(ctx context.Context, s *place.Sweep, report *retention.FolderReport) {
	err := p.run(ctx)
	if ctx.Err() != nil {
		return
	}
	report.Files += p.files - p.shortened
	report.Shortened += p.shortened
	report.Bytes += p.bytes
	report.Held += p.held
	report.Failed += p.failed + p.unread
	if err != nil {
		report.Skip = retention.Skip{Skipped: retention.CodeFolder, Cause: err.Error()}
	}
	if cause := cmp.Or(err, p.cause); cause != nil {
		s.Logger.Warn("retention-failed", "folder", p.rule.Name, "error", cause)
	}
}

// expireClosed removes the messages that were refused because their tenant is closed. It archives none of them.
func (l *Leftovers) expireClosed(ctx context.Context, s *place.Sweep, r Rule, report *retention.FolderReport) (listed int) {
	closed := projections.Look(l.Store, func(c *event.Checkpoint) map[string]event.TenantClosed { return maps.Clone(c.Closed) })
	maps.DeleteFunc(closed, func(_ string, tenant event.TenantClosed) bool { return tenant.Refused == 0 })
	if len(closed) == 0 {
		return 0
	}
	began := time.Now()
	pass := l.sweepPass(s, r, closedTenants{closed, l.Deleter.Auditor.TenantTag, l.clearedUntil[r.String()]})
	pass.runInto(ctx, s, report)
	if ctx.Err() == nil && !s.Report.DryRun && report.Skipped == "" && report.Held+report.Failed == 0 {
		if l.clearedUntil == nil {
			l.clearedUntil = map[string]time.Time{}
		}
		l.clearedUntil[r.String()] = began.Add(-clockSlack)
	}
	return pass.listed
}

// clockSlack allows for a file server whose clock is behind, and for a file that was being set aside.
const clockSlack = time.Hour

// closedTenants chooses a closed tenant's messages in the files that were set aside after it was closed.
type closedTenants struct {
	byTag map[string]event.TenantClosed
	tagOf func(tenant string) string
	since time.Time
}

func (c closedTenants) opens(modified time.Time) bool {
	for _, tenant := range c.byTag {
		if modified.After(c.since) && setAsideAfter(modified, tenant) {
			return true
		}
	}
	return false
}

func (c closedTenants) takes(m *message, modified time.Time) (bool, error) {
	tenant, closed := c.byTag[c.tagOf(m.reading.Secret.Tenant)]
	return closed && setAsideAfter(modified, tenant), nil
}

func setAsideAfter(modified time.Time, tenant event.TenantClosed) bool {
	return modified.Add(clockSlack).After(projections.Time(tenant.At))
}

// expiring chooses the messages whose clocks have run out.
type expiring struct {
	Rule
	now time.Time
}

// opens passes over a file that is too young for any tenant.
func (x expiring) opens(modified time.Time) bool {
	steps := []retention.Step{retention.DropContent, retention.DeleteRow}
	if x.Refused {
		steps = []retention.Step{retention.DeleteFailed}
	} else if x.Retention.Field != "" {
		return true
	}
	return slices.ContainsFunc(steps, func(step retention.Step) bool { return modified.Before(x.Retention.Horizon(step, x.now)) })
}

func (x expiring) takes(m *message, modified time.Time) (bool, error) {
	kept := retention.Message{Status: retention.Delivered, LastActive: modified, Tenant: m.reading.Secret.Tenant}
	if clock := m.reading.Secret.Clock; clock != nil {
		kept.Clock = time.UnixMilli(*clock)
	}
	if x.Refused {
		kept.Status = retention.Failed
	}
	tenants := []string{kept.Tenant}
	// It may be any tenant's if it does not parse, or if the rule knows some tenant only by a tag.
	for tenant := range x.Retention.Tenants {
		if m.row.Unparsed || projections.IsTenantAlias(tenant) {
			tenants = append(tenants, tenant)
		}
	}
	for _, kept.Tenant = range tenants {
		if x.Retention.Due(kept, x.now) == retention.Keep {
			return false, nil
		}
	}
	return true, nil
}
