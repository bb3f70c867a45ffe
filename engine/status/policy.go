package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ebb/engine/access"
	"ebb/engine/config"
	"ebb/engine/fault"
	"ebb/engine/place"
	"ebb/engine/project"
	"ebb/eventlog/audit"
	"ebb/projections"
	"ebb/retention"
)

// Policy gives the rules in force beside what is stored.
func (r *Reporter) Policy(ctx context.Context, caller access.Caller, req PolicyRequest) (PolicyResult, error) {
	result, err := r.wholePolicy(ctx, caller, req)
	if err == nil && req.Tenant != "" {
		err = r.narrowToTenant(ctx, caller, req.Tenant, &result)
	}
	return result, fault.Explain(err)
}

func (r *Reporter) wholePolicy(ctx context.Context, caller access.Caller, req PolicyRequest) (result PolicyResult, err error) {
	r.Settings.AwaitEdit(ctx)
	if err := r.Settings.AwaitDerived(ctx, ""); err != nil {
		return result, err
	}
	rules, err := r.Settings.Rules()
	if err != nil {
		return result, err
	}
	p, state := rules.Project, r.Store.State()
	result = PolicyResult{
		At: r.Now(), Holds: state.HoldsInForce(), Interval: retention.Period(p.Interval), NotReached: place.Unreachable,
		LastSweep: projections.Time(state.LastSweep), LastGoodSweep: projections.Time(state.LastGoodSweep),
	}
	now, err := r.Status(ctx, caller, access.None{})
	if err != nil {
		return result, err
	}
	result.Stopped, result.Waiting = now.Retention.Stopped, rules.Waiting
	for _, name := range rules.Names() {
		c, err := r.channelPolicy(ctx, rules, name, result.At)
		if err == nil && req.Chart {
			err = r.chart(ctx, &c, rules, result.At)
		}
		result.Channels = append(result.Channels, c)
		if err != nil {
			return result, fault.Explain(err)
		}
	}
	result.Channels = append(result.Channels, r.tablePolicies(ctx, p, result.At, req)...)
	for i, folder := range p.LooseFolders() {
		survey, err := folder.Survey(ctx, result.At)
		if err != nil {
			return result, err
		}
		result.Folders = append(result.Folders, FolderPolicy{
			Name: folder.Name, Dir: project.Relative(p.Project, folder.Dir), After: folder.After,
			SetIn: p.Folders[i].Origin, Files: survey.Files, Oldest: survey.Oldest, Overdue: survey.Overdue,
		})
	}
	result.Folders = append(result.Folders, bucketPolicies(ctx, p, result.At, req.Tenant)...)
	if p.Archive != nil {
		result.Archive = &ArchivePolicy{
			Dir: project.Relative(p.Project, p.ArchiveStore().Locate("")), Keep: p.Archive.Keep, SetIn: p.Origins.Archive,
		}
	}
	if err := r.addInventory(ctx, p, &result); err != nil {
		return result, err
	}
	head, err := r.Auditor.FlushedHead()
	if err != nil {
		return result, err
	}
	result.Audit = AuditPolicy{Keep: p.AuditPeriod, SetIn: p.Origins.Audit, Entries: int(head.ID - state.AuditPruned)}
	return result, r.Auditor.EachLine(ctx, state.AuditPruned, state.AuditPruned+1, func(line []byte) error {
		oldest, err := audit.Parse(line)
		result.Audit.Oldest = oldest.At
		return err
	})
}

func (r *Reporter) channelPolicy(ctx context.Context, rules *project.Rules, name string, now time.Time) (ChannelPolicy, error) {
	rule, t, p := rules.Of[name], rules.Totals[name], rules.Project
	origins, storage := p.Origins, p.Storage
	settings := p.Channel(name)
	if settings != nil {
		origins, storage = settings.Origins, settings.Storage
	}
	c := ChannelPolicy{
		Name: name, Removed: settings == nil, Rule: rule, Summary: inWords(rule, storage), Storage: string(storage),
		ReferencedBy: rules.Referrers(name), Counts: counts(t),
		SetIn: map[string]string{
			"retention": origins.Retention, "content": origins.Content, "metadata": origins.Metadata, "failed": origins.Failed, "tenants": origins.Tenants, "storage": origins.Storage,
		},
	}
	c.Lifetime = lifetime(rule, p.Archive)
	for row, err := range r.Store.Rows(projections.Filter{Channels: []string{name}, Hidden: true, OldestFirst: true}) {
		if err != nil {
			return c, err
		}
		c.Oldest = earlier(c.Oldest, projections.Time(row.Received))
		if row.Dropped == 0 {
			c.OldestContent = projections.Time(row.Received)
		}
		if row.Dropped == 0 || t.Dropped == t.Rows {
			break
		}
	}
	reader := rules.Reader(r.Store)
	overdue, err := overdueIn(ctx, reader, name, rule, now, false)
	if err != nil {
		return c, err
	}
	waiting, err := reader.OverduePending(ctx, name, rule, now)
	c.Overdue = overdue.Messages + overdue.Held + waiting.Messages
	c.Held = overdue.Held
	c.OldestOverdue = earlier(overdue.Since, waiting.Since)
	return c, err
}

// lifetime is the longest that a done message is kept, in the store and then in an archive.
func lifetime(rule retention.Rule, archive *config.Archive) retention.Period {
	period := cmp.Or(rule.Metadata, rule.After)
	for _, own := range rule.Tenants {
		period = max(period, own)
	}
	switch {
	case archive == nil:
		return period
	case period == retention.Forever || archive.Keep == retention.Forever:
		return retention.Forever
	}
	return period + archive.Keep
}

// tenantPeriods counts the tenants that have each period. It names none, since a policy is handed to customers.
func tenantPeriods(r retention.Rule) string {
	tenants := map[retention.Period]int{}
	for _, period := range r.Tenants {
		tenants[period]++
	}
	var parts []string
	for _, period := range slices.Sorted(maps.Keys(tenants)) {
		parts = append(parts, fmt.Sprintf("%d with %s", tenants[period], period))
	}
	return strings.Join(parts, ", ")
}

// inWords says what a rule does, for a reader who has not seen the settings.
func inWords(r retention.Rule, storage config.Storage) string {
	var parts []string
	say := func(applies bool, format string, args ...any) {
		if applies {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	say(storage == config.StorageNone, "no content is stored")
	say(storage == config.StorageDropAfterDelivery, "content is deleted on delivery")
	say(r.Content.Finite(), "content is deleted %s after a message is done", r.Content)
	switch period := cmp.Or(r.Metadata, r.After); {
	case period == retention.Forever:
		say(true, "a message is kept forever")
	case r.Field == "":
		say(true, "a message is deleted %s after it is done", period)
		say(r.KeepsEmptied, "the row of one whose content was dropped is kept until `ebb retention --accept`")
	default:
		say(period != 0, "a message is deleted %s after the time in its field %s", period, r.Field)
		say(period == 0, "a message is deleted at the time in its field %s", r.Field)
	}
	say(len(r.Tenants) > 0, "tenants with a period of their own: %s", tenantPeriods(r))
	say(r.Failed.Finite(), "a failed one is deleted after %s", r.Failed)
	say(!r.Failed.Finite(), "a failed one is kept until it is replayed or cleared")
	say(r.Hold != "", "one whose field %s is true is kept", r.Hold)
	return strings.Join(parts, "; ")
}

// chart counts a channel's rows by age and by when they fall due.
func (r *Reporter) chart(ctx context.Context, c *ChannelPolicy, rules *project.Rules, now time.Time) error {
	c.Ages, c.Forecast = NewBuckets(), NewBuckets()
	last := len(c.Ages) - 1
	younger, times := make([]int64, last), make([]time.Time, last)
	for i := range last {
		span := c.Ages[i].UpTo.Duration()
		var err error
		within := projections.Filter{Channels: []string{c.Name}, Hidden: true, Since: now.Add(-span).UnixMilli()}
		if younger[i], err = r.Store.Count(within); err != nil {
			return err
		}
		times[i] = now.Add(span)
	}
	due, err := rules.Reader(r.Store).Forecast(ctx, c.Name, times)
	if err != nil {
		return err
	}
	rows := int(rules.Totals[c.Name].Rows)
	c.Ages, c.Forecast = filled(younger, rows), filled(due, rows)
	return nil
}
