// Package status owns what the engine says of itself: its state, its alarms and its policy. It only reads.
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
	"ebb/engine/alarm"
	"ebb/engine/auditlog"
	"ebb/engine/channel"
	"ebb/engine/deletion"
	"ebb/engine/place"
	"ebb/engine/place/inventory"
	"ebb/engine/place/table"
	"ebb/engine/project"
	"ebb/engine/search"
	"ebb/eventlog"
	"ebb/eventlog/disk"
	"ebb/eventlog/event"
	"ebb/internal/plural"
	"ebb/projections"
	"ebb/retention"
)

// Reporter answers status and policy.
type Reporter struct {
	Log      *eventlog.Log
	Store    *projections.Store
	Settings *project.Tracker
	Auditor  *auditlog.Auditor
	Alarms   *alarm.Set
	Finder   *search.Finder
	Archive  *place.Archives
	Deleter  *deletion.Deleter
	Channels *channel.Set
	Now      func() time.Time
	Version  string
	// Started gives when the engine began to run, and NextSweep when it sweeps again; each may be zero.
	Started, NextSweep func() time.Time
	// Inventory is nil on a node that stands by.
	Inventory *inventory.Inventory
	Tables    *table.Tables
}

// Status gives the engine at a glance.
func (r *Reporter) Status(ctx context.Context, _ access.Caller, _ access.None) (StatusResult, error) {
	r.Settings.AwaitEdit(ctx)
	s := &report{reporter: r, StatusResult: StatusResult{Alarms: r.Alarms.List()}}
	s.fill(ctx)
	s.Disk.Used = disk.Used(r.Settings.Current().DataDir)
	return s.StatusResult, nil
}

// DerivedAlarms returns the alarms that are worked out from the store. They are complete unless it cannot be read.
func (r *Reporter) DerivedAlarms(ctx context.Context) (alarms []alarm.Alarm, complete bool) {
	s := &report{reporter: r, onlyAlarms: true}
	s.fill(ctx)
	return s.Alarms, !s.partial
}

func (s *report) fill(ctx context.Context) {
	r := s.reporter
	s.Version, s.Now = r.Version, r.Now()
	s.Started, s.Retention.NextSweep = r.Started(), r.NextSweep()
	s.Running = !s.Started.IsZero()
	// A store that is failing is what status is for, so it is an alarm and not an error.
	if err := cmp.Or(r.Log.Err(), r.Store.Err(), s.fromStore(ctx)); err != nil {
		s.alarm(alarm.StoreFailing, "", "", "%v", err)
		s.partial = true
	}
	if r.Log.Full() {
		s.Alarms = append(s.Alarms, clusterFull)
	}
	if r.Log.ErasurePending() {
		s.alarm(alarm.ErasurePending, "", "bring that NATS server back; the active node then finishes by itself",
			"a NATS server has yet to show that it has forgotten destroyed keys")
	}
	if r.Inventory != nil {
		s.Alarms = append(s.Alarms, r.Inventory.Alarms(ctx)...)
	}
	s.disk()
	slices.SortFunc(s.Alarms, func(a, b alarm.Alarm) int {
		return cmp.Or(cmp.Compare(a.Code, b.Code), cmp.Compare(a.Channel, b.Channel))
	})
	s.Retention.Stopped = stoppingDeletion(s.Alarms)
}

// report is a StatusResult while it is put together.
type report struct {
	StatusResult
	reporter *Reporter
	// onlyAlarms leaves out what is slow and raises none. partial is set if the store could not be read.
	onlyAlarms, partial bool
}

func (s *report) alarm(code, channel, hint, format string, args ...any) {
	s.Alarms = append(s.Alarms, alarm.Alarm{Code: code, Channel: channel, Hint: hint, Message: fmt.Sprintf(format, args...)})
}

func (s *report) queueAlarm(code, channel, destination, hint, format string, args ...any) {
	s.alarm(code, channel, hint, format, args...)
	s.Alarms[len(s.Alarms)-1].Destination = destination
}

func messagesAre(n int) string { return plural.Count(n, "message is", "messages are") }

func deliveriesWait(n int) string { return plural.Count(n, "delivery waits", "deliveries wait") }

func (s *report) fromStore(ctx context.Context) error {
	rules, err := s.reporter.Settings.Rules()
	if err != nil {
		return err
	}
	state := s.reporter.Store.State()
	s.Holds, s.Audit = state.HoldsInForce(), s.reporter.Store.AuditHead().ID
	s.Retention.LastSweep = projections.Time(state.LastSweep)
	s.Retention.LastGoodSweep = projections.Time(state.LastGoodSweep)
	for name, code := range state.Sweep.Skipped {
		s.alarm(alarm.RetentionSkipped, s.reporter.Store.KnownChannel(name),
			"the log has the cause; `ebb retention` tries again", "the last sweep did not finish %s (%s)", name, code)
	}
	if state.Suspension.Remaining > 0 {
		cause, check := "the clock jumped ahead", "check the clock"
		switch state.Suspension.Code {
		case alarm.Salvaged:
			cause = "the store was salvaged, and a hold may have been lost"
			check = "check `ebb hold list`"
		case alarm.HoldsMissing:
			cause = "holds were placed after the backup that was restored"
			check = "place them again"
		case alarm.ErasuresUnknown:
			cause = "a backup was restored, and not all the purges and holds that followed it could be repeated"
			check = "repeat those, as `ebb receipt` says"
		}
		remaining := time.Duration(state.Suspension.Remaining) * time.Millisecond
		until := fmt.Sprintf("for %s of running", remaining.Round(time.Minute))
		if remaining > deletion.UntilLifted/2 {
			until = "until one is run by hand"
		}
		s.alarm(state.Suspension.Code, "", check+", then run `ebb retention`", "scheduled sweeps wait %s, because %s", until, cause)
	}
	s.afterRestore(&state)
	if err := s.unanswered(rules.Project, state.Purges); err != nil {
		return err
	}
	s.ruleAlarms(rules)
	s.Tables = s.reporter.tableStatuses(rules.Project)
	reader := rules.Reader(s.reporter.Store)
	names := rules.Names()
	for _, c := range s.reporter.Channels.All() {
		names = append(names, c.Name) // one whose folder is gone runs until it is reloaded
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if err := s.channel(name, rules); err != nil {
			return err
		}
		if rules.Totals[name].Rows == 0 || s.onlyAlarms {
			continue
		}
		overdue, err := overdueIn(ctx, reader, name, rules.Of[name], s.Now, true)
		if err != nil {
			return err
		}
		s.Retention.OldestOverdue = earlier(s.Retention.OldestOverdue, overdue.Since)
	}
	forwarders, alarms, err := s.reporter.Auditor.Forwarders(s.Audit)
	s.Forwarders = forwarders
	s.Alarms = append(s.Alarms, alarms...)
	return err
}

// overdueIn adds up what is due in a channel on every clock.
func overdueIn(
	ctx context.Context, reader *projections.Retention, channel string, rule retention.Rule, now time.Time, firstOnly bool,
) (all projections.Overdue, err error) {
	for _, step := range rule.Steps() {
		o, err := reader.Overdue(ctx, retention.Query{Channel: channel, Rule: rule, Step: step, Now: now}, firstOnly)
		if err != nil {
			return all, err
		}
		all.Messages += o.Messages
		all.Held += o.Held
		all.Since = earlier(all.Since, o.Since)
	}
	return all, nil
}

// earlier passes over zero times.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func counts(t projections.Totals) Counts {
	n := func(s event.Status) int { return int(t.ByStatus[s]) }
	return Counts{
		Pending: n(event.Pending), Failed: n(event.Failed) + int(t.PartlyFailed), PartlyFailed: int(t.PartlyFailed),
		Delivered: n(event.Delivered), Filtered: n(event.Filtered), Cleared: n(event.Cleared), Stored: n(event.Stored),
	}
}

func (s *report) channel(name string, rules *project.Rules) error {
	t, defined := rules.Totals[name], s.reporter.Store.Defined(name)
	cs := ChannelStatus{
		Name: name, State: channel.Removed, Format: defined.Format.String(), Index: defined.Index, Counts: counts(t),
	}
	var destinations []string
	c := s.reporter.Channels.Get(name)
	if c != nil {
		cs.State, cs.Source = c.Observed(), c.Settings().Source.String()
		cs.Totals, cs.Connections = c.Totals(), c.Connections()
		cs.Changed = !s.onlyAlarms && c.Changed()
		for _, d := range c.Settings().Destinations {
			destinations = append(destinations, d.Name)
		}
	}
	if t.Queued[event.ScriptQueue] > 0 {
		destinations = slices.Insert(destinations, 0, event.ScriptQueue)
	}
	for _, destination := range slices.Sorted(maps.Keys(t.Queued)) {
		if !slices.Contains(destinations, destination) {
			destinations = append(destinations, destination)
			s.queueAlarm(alarm.DestinationRemoved, name, destination, "put it back, or `ebb clear --destination`",
				"%s for destination %s, which is no longer in the project", deliveriesWait(int(t.Queued[destination])),
				destination)
		}
	}
	for _, destination := range destinations {
		ds, err := s.queue(name, destination, int(t.Queued[destination]))
		ds.Failed = int(t.Failed[destination])
		cs.Destinations = append(cs.Destinations, ds)
		if err != nil {
			return err
		}
	}
	if err := s.source(&cs); err != nil {
		return err
	}
	s.Channels = append(s.Channels, cs)

	if cs.State == channel.NotStarted {
		s.alarm(alarm.ChannelNotStarted, name, "run `ebb channel reload "+name+"`",
			"the channel was added while the engine ran, so its source and destinations are not open")
	}
	if cs.Counts.Failed > 0 {
		s.alarm(alarm.MessagesFailed, name, "`ebb messages --status failed` lists them; replay or clear them", "%s failed%s",
			plural.Count(cs.Counts.Failed, "message has", "messages have"), failedAt(t.Failed))
	}
	// A source that polls keeps what a dry run has read, so none of that is lost.
	if t.DryRun > 0 && (c == nil || c.Settings().Source == nil || !c.Settings().Source.Polls) {
		s.alarm(alarm.DryRun, name, "`ebb messages --status stored --channel "+name+"` lists their messages; replay or clear them",
			"%s never made: a dry run acknowledged the messages and sent nothing", plural.Count(int(t.DryRun), "delivery was", "deliveries were"))
	}
	if rule := rules.Of[name]; rule.Field != "" && t.Unclocked > 0 && c != nil && s.reporter.Settings.Derived(name) {
		s.alarm(alarm.FieldUnreadable, name, "put them again with a time, or purge them",
			"%s kept because the field %s is missing or unreadable",
			plural.Count(int(t.Unclocked), "record is", "records are"), rule.Field)
	}
	if t.Unreadable > 0 {
		s.alarm(alarm.KeyMissing, name, "run `ebb check`", "%s kept because of keys that cannot be read",
			messagesAre(int(t.Unreadable)))
	}
	return nil
}

// failedAt names the destinations with failed deliveries, as in " (lab: 2, billing: 1)".
func failedAt(failed map[string]int64) string {
	var each []string
	for _, destination := range slices.Sorted(maps.Keys(failed)) {
		each = append(each, fmt.Sprintf("%s: %d", destination, failed[destination]))
	}
	if each == nil {
		return ""
	}
	return " (" + strings.Join(each, ", ") + ")"
}

func (s *report) disk() {
	p := s.reporter.Settings.Current()
	free, err := disk.Free(p.DataDir)
	s.Disk = Disk{Free: free, Reserve: p.Limits.DiskReserve}
	if err == nil && free < p.Limits.DiskReserve {
		s.alarm(alarm.DiskFull, "", "free some space, or run `ebb retention`",
			"sources refuse messages: %d MiB is free, which is under limits.diskReserve", free>>20)
	}
}

// purgeWasCutShort tells an unfinished purge from one that is under way, which is inside Exclusive.
func (r *Reporter) purgeWasCutShort() (unfinished bool) {
	_, _ = r.Deleter.TryExclusive(func() error {
		unfinished = r.Store.Applied() == nil && len(r.Store.State().Purges) > 0
		return nil
	})
	return unfinished
}
