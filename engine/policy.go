package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"ebb/archive"
	"ebb/engine/admin"
	"ebb/engine/config"
	"ebb/eventlog/audit"
	"ebb/projections"
	"ebb/retention"
)

// Policy implements admin.Service.
func (e *Engine) Policy(ctx context.Context, caller admin.Caller, req admin.PolicyRequest) (result admin.PolicyResult, err error) {
	if err := e.current(ctx, caller); err != nil {
		return result, err
	}
	rules, err := e.rules()
	if err != nil {
		return result, err
	}
	p, state := rules.project, e.store.State()
	result = admin.PolicyResult{
		At: e.Now(), Holds: len(state.Holds), Interval: retention.Period(p.Interval), NotReached: unreachable,
		LastSweep: projections.Time(state.LastSweep), LastGoodSweep: projections.Time(state.LastGoodSweep),
	}
	for _, name := range rules.names() {
		c, err := e.channelPolicy(ctx, rules, name, result.At)
		if err == nil && req.Chart {
			err = e.chart(&c, rules.totals[name].Rows, result.At)
		}
		if result.Channels = append(result.Channels, c); err != nil {
			return result, explain(err)
		}
	}
	for i, folder := range p.folders() {
		survey, err := folder.Survey(ctx, result.At)
		if err != nil {
			return result, err
		}
		result.Folders = append(result.Folders, admin.FolderPolicy{
			Name: folder.Name, Dir: relative(p.Project, folder.Dir), After: folder.After, SetIn: p.Folders[i].Origin, Files: survey.Files, Oldest: survey.Oldest, Overdue: survey.Overdue,
		})
	}
	if p.Archive != nil {
		result.Archive = &admin.ArchivePolicy{Dir: relative(p.Project, p.Archive.Dir), Keep: p.Archive.Keep, SetIn: p.Origins.Archive}
		// A folder or file that cannot be read is for `archive verify` to name.
		paths, _ := archive.Files(p.Archive.Dir)
		if result.Archive.Files = len(paths); len(paths) > 0 {
			header, _ := archive.ReadHeader(paths[0], p.archiveKeys())
			result.Archive.Oldest = header.Created
		}
	}
	head, err := e.flushedHead()
	if err != nil {
		return result, err
	}
	result.Audit = admin.AuditPolicy{Keep: p.AuditPeriod, SetIn: p.Origins.Audit, Entries: int(head.ID - state.AuditPruned)}
	return result, e.eachLine(ctx, state.AuditPruned, state.AuditPruned+1, func(line []byte) error {
		oldest, err := audit.Parse(line)
		result.Audit.Oldest = oldest.At
		return err
	})
}

func (e *Engine) channelPolicy(ctx context.Context, rules *rules, name string, now time.Time) (admin.ChannelPolicy, error) {
	rule, t, p := rules.of[name], rules.totals[name], rules.project
	origins, storage := p.Origins, p.Storage
	settings := p.Channel(name)
	if settings != nil {
		origins, storage = settings.Origins, settings.Storage
	}
	c := admin.ChannelPolicy{
		Name: name, Removed: settings == nil, Rule: rule, Summary: inWords(rule, storage), Storage: string(storage), ReferencedBy: rules.referrers(name), Counts: counts(t),
		SetIn: map[string]string{
			"retention": origins.Retention, "content": origins.Content, "metadata": origins.Metadata, "failed": origins.Failed, "tenants": origins.Tenants, "storage": origins.Storage,
		},
	}
	if slices.Contains(rules.orphaned, name) {
		c.Summary = "kept: the channel was removed, and its period was longer than the project's"
	}
	for row, err := range e.store.Rows(projections.Filter{Channels: []string{name}, Hidden: true, OldestFirst: true}) {
		if err != nil {
			return c, err
		}
		if c.Oldest = earlier(c.Oldest, projections.Time(row.Received)); row.Dropped == 0 {
			c.OldestContent = projections.Time(row.Received)
		}
		if row.Dropped == 0 || t.Dropped == t.Rows {
			break
		}
	}
	reader := rules.reader(e.store)
	overdue, err := overdueIn(ctx, reader, name, rule, now, false)
	if err != nil {
		return c, err
	}
	waiting, err := reader.OverduePending(ctx, name, rule, now)
	c.Overdue, c.Held, c.OldestOverdue = overdue.Messages+overdue.Held+waiting.Messages, overdue.Held, earlier(overdue.Since, waiting.Since)
	return c, err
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
		say(!r.Block && storage == config.StorageDropAfterDelivery, "the row of a delivered one is kept forever")
	default:
		say(period != 0, "a message is deleted %s after the time in its field %s", period, r.Field)
		say(period == 0, "a message is deleted at the time in its field %s", r.Field)
	}
	say(len(r.Tenants) > 0, "tenants with a period of their own: %d", len(r.Tenants))
	say(r.Failed.Finite(), "a failed one is deleted after %s", r.Failed)
	say(!r.Failed.Finite(), "a failed one is kept until it is replayed or cleared")
	say(r.Hold != "", "one whose field %s is true is kept", r.Hold)
	return strings.Join(parts, "; ")
}

// chart counts a channel's rows by age and by when they fall due, from the indexes alone.
func (e *Engine) chart(c *admin.ChannelPolicy, rows int64, now time.Time) error {
	c.Ages, c.Forecast = admin.NewBuckets(), admin.NewBuckets()
	last := len(c.Ages) - 1
	younger, times := make([]int64, last), make([]time.Time, last)
	for i := range last {
		span := c.Ages[i].UpTo.Duration()
		var err error
		if younger[i], err = e.store.Count(projections.Filter{Channels: []string{c.Name}, Hidden: true, Since: now.Add(-span).UnixMilli()}); err != nil {
			return err
		}
		times[i] = now.Add(span)
	}
	due := make([]int64, last)
	for _, step := range []retention.Step{retention.DeleteRow, retention.DeleteFailed} {
		counts, err := e.store.Forecast(c.Name, c.Rule, step, times)
		if err != nil {
			return err
		}
		for i, n := range counts {
			due[i] += n
		}
	}
	fill := func(buckets []admin.Bucket, running []int64) {
		before := int64(0)
		for i, n := range append(running, rows) {
			buckets[i].Count, before = int(max(n-before, 0)), max(n, before)
		}
	}
	fill(c.Ages, younger)
	fill(c.Forecast, due)
	return nil
}
