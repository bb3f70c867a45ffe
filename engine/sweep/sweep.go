// Package sweep owns forgetting on schedule: it takes the clocks through every place, and records what went.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"ebb/engine/access"
	"ebb/engine/alarm"
	"ebb/engine/auditlog"
	"ebb/engine/deletion"
	"ebb/engine/fault"
	"ebb/engine/place"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
	"ebb/retention"
)

// Sweeper runs sweeps.
type Sweeper struct {
	Log      *eventlog.Log
	Store    *projections.Store
	Settings *project.Tracker
	Auditor  *auditlog.Auditor
	Alarms   *alarm.Set
	Deleter  *deletion.Deleter
	Archive  *place.Archives
	Logger   *slog.Logger
	Now      func() time.Time
	Places   []place.Place
	// ResumePurges finishes the purges that a stop cut short.
	ResumePurges func(context.Context) error
	// Compact gives back the disk that a sweep has freed.
	Compact func(context.Context) error
	// DryRun reports whether the engine was started to change nothing.
	DryRun func() bool

	next atomic.Pointer[time.Time]
}

// Retention runs a sweep, or a dry run.
func (s *Sweeper) Retention(
	ctx context.Context, caller access.Caller, req RetentionRequest,
) (report retention.Report, err error) {
	if req.DryRun {
		return s.dryRun(ctx, caller, req)
	}
	if s.DryRun() {
		return report, fault.Errorf(fault.Refused, "dry-run", "the engine was started with --dry-run, and so sweeps nothing").
			WithHint("ask for a dry run, or restart it")
	}
	var accepted []project.Waiting
	if req.Accept {
		if accepted, err = s.accept(ctx, caller, req.consent()); err != nil {
			return report, s.Auditor.Refuse(auditlog.Entry(caller, audit.Retention, "", nil), err)
		}
	}
	err = s.Settings.Fresh(ctx, func(refused error) (err error) {
		if refused != nil {
			return s.Auditor.Refuse(auditlog.Entry(caller, audit.Retention, "", nil), refused)
		}
		if err := s.Deleter.LiftSuspension(); err != nil {
			return err
		}
		report, err = s.sweep(ctx, caller, s.Now())
		return err
	})
	if err == nil {
		s.Alarms.Clear(alarm.UpkeepFailing, "")
	}
	report.Accepted = accepted
	return report, err
}

// accept adopts what waits for consent, in one commit with the entry that says who gave it.
func (s *Sweeper) accept(ctx context.Context, caller access.Caller, consent project.Consent) ([]project.Waiting, error) {
	return s.Settings.Accept(ctx, consent, func(p *project.Settings, accepted []project.Waiting, events ...event.Event) error {
		var changes []string
		for _, change := range accepted {
			changes = append(changes, change.String())
		}
		entry := auditlog.Entry(caller, audit.Config, s.Store.KnownChannel(consent.Name),
			audit.Detail{"accepted": audit.List(changes...)})
		return s.Auditor.RecordPeriods(entry, p, events...)
	})
}

func (s *Sweeper) dryRun(
	ctx context.Context, caller access.Caller, req RetentionRequest,
) (report retention.Report, err error) {
	if err := s.Settings.CatchUp(ctx); err != nil {
		return report, err
	}
	if err := s.Settings.AwaitDerived(ctx, ""); err != nil {
		return report, err
	}
	err = s.Deleter.Exclusive(func() error {
		pass, err := s.Begin(ctx, caller, cmp.Or(req.At.Time, s.Now()))
		if err == nil && req.Accept {
			err = s.asIfAccepted(pass, req.consent())
		}
		if err != nil {
			return err
		}
		pass.Report.DryRun = true
		err = s.expire(ctx, pass)
		pass.NoteFailure(ctx, "the audit log", s.Deleter.PruneAudit(ctx, caller, pass.Report.At, &pass.Report))
		report = pass.Report
		return err
	})
	return report, err
}

func (s *Sweeper) asIfAccepted(pass *place.Sweep, consent project.Consent) error {
	p, accepted, err := s.Settings.Preview(consent)
	if err != nil {
		return err
	}
	if pass.Rules, err = s.Settings.RulesOf(p); err != nil {
		return err
	}
	pass.Report.Accepted, pass.Report.Waiting = accepted, pass.Rules.Waiting
	return nil
}

// Begin fixes the rules and the time of one sweep. The caller is inside Exclusive.
func (s *Sweeper) Begin(ctx context.Context, caller access.Caller, now time.Time) (*place.Sweep, error) {
	if err := s.Archive.FindMarker(ctx, s.Settings.Current()); err != nil {
		return nil, err
	}
	if err := s.Settings.Derive(ctx, caller.Progress); err != nil {
		return nil, err
	}
	rules, err := s.Settings.Rules()
	if err != nil {
		return nil, err
	}
	report := retention.Report{
		At: now.Round(0).UTC(), Channels: []retention.ChannelReport{}, Folders: []retention.FolderReport{},
	}
	report.Waiting = rules.Waiting
	return &place.Sweep{Caller: caller, Rules: rules, Report: report, Logger: s.Logger}, nil
}

func (s *Sweeper) expire(ctx context.Context, pass *place.Sweep) error {
	for _, each := range s.Places {
		if err := each.Expire(ctx, pass); err != nil {
			return err
		}
	}
	return nil
}

// sweep applies every clock once. The caller is inside Tracker.Fresh.
func (s *Sweeper) sweep(ctx context.Context, caller access.Caller, now time.Time) (retention.Report, error) {
	purgeErr := s.ResumePurges(ctx)
	pass, err := s.Begin(ctx, caller, now)
	if err != nil {
		return retention.Report{}, s.Auditor.Refuse(auditlog.Entry(caller, audit.Retention, "", nil), fault.Explain(err))
	}
	report := &pass.Report
	pass.NoteFailure(ctx, "unfinished purges", purgeErr)
	lostPurges := func(c *event.Checkpoint) int { return len(c.LostPurges) }
	before := projections.Look(s.Store, lostPurges)
	err = s.expire(ctx, pass)
	if projections.Look(s.Store, lostPurges) > before { // a forgotten archive is back
		pass.NoteFailure(ctx, "unfinished purges", s.ResumePurges(ctx))
	}
	// The rest is attempted whatever fails before it, and erasing even if ctx has ended.
	pass.NoteFailure(ctx, "held drops", s.Deleter.ApplyDeferredDrops(ctx, caller))
	pass.NoteFailure(ctx, "the audit log", s.Deleter.PruneAudit(ctx, caller, now, report))
	// Without erasure, nothing that the report counts is gone.
	eraseErr := s.Store.Erase()
	pass.NoteFailure(ctx, "erasure", eraseErr)
	err = errors.Join(cmp.Or(err, ctx.Err()), eraseErr)
	report.ErasurePending = s.Log.ErasurePending()
	swept := sweptEvent(*report)

	for _, w := range report.Waiting {
		s.Logger.Warn("alarm", "code", w.Code, "channel", w.Name, "cause", w.Change)
	}
	s.Logger.Info(report.Line())
	done := auditlog.Entry(caller, audit.Retention, "", audit.Detail{
		"deleted": audit.Int(report.Deleted), "deliveries": audit.Int(report.Deliveries),
		"contentDropped": audit.Int(report.ContentDropped), "archived": audit.Int(report.Archived),
		"held": audit.Int(report.Held), "files": audit.Int(report.Files), "errors": audit.Int(swept.Errors),
	})
	if ctx.Err() != nil {
		return *report, s.Auditor.Refuse(done, err)
	}
	if swept.Errors > 0 {
		done.Outcome = audit.Failed
		done.Detail["code"] = audit.Text(alarm.RetentionSkipped)
	}
	return *report, errors.Join(err, s.Auditor.Record(done, swept), s.Compact(ctx))
}

// sweptEvent keeps what went wrong, for the alarms.
func sweptEvent(report retention.Report) *event.Swept {
	swept := &event.Swept{Errors: report.Errors(), Skipped: map[string]string{}}
	for _, c := range report.Channels {
		if c.Skipped != "" || c.Failed > 0 {
			swept.Skipped[c.Name] = cmp.Or(c.Skipped, "hook-failed")
		}
		if c.Table != nil && c.Skipped != "" {
			swept.Skipped[c.Name] += ": " + c.Cause // it quotes no row
		} else if c.Skipped == retention.CodeArchiveWrite || c.Skipped == retention.CodeArchiveVerify {
			cause, _, _ := strings.Cut(c.Cause, "\n") // the rest is from tidying up after it
			swept.Skipped[c.Name] += ": " + cause
		}
	}
	for _, f := range report.Folders {
		if f.Skipped != "" || f.Failed > 0 {
			swept.Skipped[f.Name] = retention.CodeFolder
		}
	}
	for _, task := range report.Unfinished {
		swept.Skipped[task.Name] = task.Skipped
	}
	return swept
}
