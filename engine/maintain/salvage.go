package maintain

import (
	"context"
	"errors"
	"fmt"

	"ebb/engine/access"
	"ebb/engine/alarm"
	"ebb/engine/auditlog"
	"ebb/engine/channel"
	"ebb/engine/deletion"
	"ebb/engine/fault"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Salvage sets a damaged log aside and makes a new one from all that is whole.
// It leaves a sound log as it is. After a stop, running it again finishes it.
func (o Offline) Salvage(ctx context.Context) (result SalvageResult, err error) {
	p := o.Settings
	log, faults, err := eventlog.Inspect(o.logOptions())
	if errors.Is(err, eventlog.ErrNoStore) {
		return result, fault.Errorf(fault.NotFound, "no-store", "%v", err).WithHint("run it in the project's folder, or give -C")
	} else if err != nil {
		return result, err
	}
	defer log.Close()
	if log.Root.Signing == nil {
		return result, errors.Join(faults...)
	}
	if result.SetAside, err = log.FinishSalvage(); err != nil || result.SetAside != "" {
		result.Problems = []fault.Problem{{
			Part: projections.PartLog, Code: "resumed", Message: "an earlier salvage was cut short, and is now finished",
			Hint: "`ebb audit --action salvage` says what was lost",
		}}
		return result, err
	}
	c := newCheck(p, o.Progress)
	findings, err := c.stopped(ctx, log, faults)
	if err != nil || !findings.StreamsDamaged {
		return SalvageResult{Commits: findings.Commits, Messages: findings.Messages, Problems: c.problems(findings.Faults)}, err
	}

	o.Progress("salvaging", 0, 0)
	saved, err := projections.Salvage(ctx, log, p.DataDir, concludeSalvage)
	if errors.Is(err, projections.ErrNothingWhole) {
		return result, fault.Errorf(fault.Refused, "nothing-whole", "%v", err).
			WithHint("put back .ebb/data/log, or restore a backup; nothing was changed")
	} else if err != nil {
		return result, err
	}
	result = SalvageResult{Commits: saved.Commits, Lost: saved.Records.Count(), Problems: losses(&saved)}
	result.SetAside, err = log.FinishSalvage()
	return result, err
}

func concludeSalvage(s *projections.Salvaged, state *event.Checkpoint) audit.Entry {
	if len(s.Records) > 0 {
		state.Suspension = event.SweepsSuspended{Code: alarm.Salvaged, Remaining: deletion.MaxDowntime.Milliseconds()}
	}
	if !s.Blind {
		s.Pending = nil
	}
	// A lost commit may have recorded these deliveries.
	for _, name := range s.Pending {
		state.Switched[name] = channel.Paused
	}
	detail := audit.Detail{
		"commits": audit.Int(s.Commits), "messages": audit.Int(s.Messages), "nextId": audit.Int(state.NextID),
		"paused": audit.List(s.Pending...),
	}
	for key, ids := range map[string]audit.Ranges{
		"lostRecords": s.Records, "lostEntries": s.Entries, "reverted": s.Reverted, "deletedAgain": s.Deleted, "endedHolds": s.EndedHolds,
	} {
		if len(ids) > 0 {
			detail[key] = audit.IDs(ids)
		}
	}
	return auditlog.About(auditlog.Entry(access.System(), audit.Salvage, "", detail), s.Lost)
}

// losses says what a salvage could not save, and what to do about each.
func losses(s *projections.Salvaged) (problems []fault.Problem) {
	add := func(part, code, message, hint string) {
		problems = append(problems, fault.Problem{Part: part, Code: code, Message: message, Hint: hint})
	}
	list := func(ids audit.Ranges, part, code, format, hint string) {
		if len(ids) > 0 {
			add(part, code, fmt.Sprintf(format, projections.Brief(ids)), hint)
		}
	}
	list(s.Records, projections.PartLog, "records-lost", "records %s of the log are lost",
		"scheduled sweeps wait for a week of running; look over `ebb hold list`, then run `ebb retention` to end the wait")
	list(s.Lost, projections.PartLog, "messages-lost", "messages %s are lost, and their keys destroyed",
		"have them sent again, or restore a backup")
	list(s.Reverted, projections.PartLog, "messages-reverted", "messages %s are back at an earlier state",
		"look at each with `ebb messages show`")
	list(s.Keyless, projections.PartKeys, "key-lost", "a key is gone for messages %s, which are kept", checkHints["key-lost"])
	list(s.EndedHolds, projections.PartKeys, "holds-ended", "holds %s have no key, as after a release, and are ended",
		"place again any that was not released")
	list(s.Entries, projections.PartAudit, "entries-lost", "audit entries %s are lost, and the chain will always show it",
		"a forwarded copy may have them")
	if s.Blind {
		add(projections.PartLog, "unknown-loss",
			fmt.Sprintf("what some lost records held is unknown: perhaps holds, or messages from id %d on", s.Unknown),
			"compare `ebb hold list` with `ebb audit --action hold`; new messages get ids past any that may have been given")
	}
	for _, channel := range s.Pending {
		add(projections.PartLog, "paused",
			"channel "+channel+" is paused, since its pending deliveries may have been made already",
			"ebb channel resume "+channel)
	}
	return problems
}
