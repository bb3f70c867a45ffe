// Package auditlog owns promise 6: it writes the audit entries, and passes them on to the AUDIT stream,
// to forwarders and to hooks.
package auditlog

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"ebb/engine/access"
	"ebb/engine/alarm"
	"ebb/engine/config"
	"ebb/engine/fault"
	"ebb/engine/forward"
	"ebb/engine/hooks"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Auditor writes and serves the audit log.
type Auditor struct {
	Log      *eventlog.Log
	Store    *projections.Store
	Settings *project.Tracker
	Hooks    *hooks.Set
	Alarms   *alarm.Set
	Logger   *slog.Logger
	// Opened is the project as it was at the start, since forwarders change only with a restart.
	Opened *config.Project

	recordingDrops, recordingConfig, relaying sync.Mutex
	// pruning is read-held by whoever reads the audit log from end to end.
	pruning sync.RWMutex

	mu         sync.Mutex
	forwarders map[string]*forward.Forwarder
}

// Entry starts an entry for an action that went well.
func Entry(caller access.Caller, action audit.Action, channel string, detail audit.Detail) audit.Entry {
	if detail == nil {
		detail = audit.Detail{}
	}
	return audit.Entry{
		Actor: cmp.Or(caller.Actor, access.System().Actor), Action: action, Outcome: audit.OK, Channel: channel,
		Detail: detail,
	}
}

// About makes an entry name messages.
func About(e audit.Entry, ids audit.Ranges) audit.Entry {
	if len(ids) > 0 {
		e.Detail[audit.KeyIDs] = audit.IDs(ids)
		e.Detail["count"] = audit.Int(ids.Count())
	}
	if ids.Count() == 1 {
		e.Message = ids[0].First
	}
	return e
}

// Tagged makes an entry name values by their keyed tags.
func Tagged(e audit.Entry, tags []string) audit.Entry {
	slices.Sort(tags)
	if len(tags) > 0 {
		e.Detail[audit.KeyTags] = audit.List(slices.Compact(tags)...)
	}
	return e
}

// Ended gives an entry the outcome that an error stands for. Only the error's code goes in.
func Ended(e audit.Entry, err error) audit.Entry {
	if err == nil {
		return e
	}
	cause := fault.From(err)
	switch e.Detail["code"] = audit.Text(cause.Code); cause.Kind {
	case fault.NotFound:
		e.Outcome = audit.NotFound
	case fault.Failed, fault.Unavailable:
		e.Outcome = audit.Failed
	default:
		e.Outcome = audit.Refused
	}
	return e
}

// maxTags keeps an entry well within what NATS and a syslog server take in one message.
const maxTags = 4096

// Add repeats an entry that has too many tags, each time with a part of them.
func Add(tx eventlog.Tx, entry audit.Entry) {
	tags := entry.Detail.Tags()
	if len(tags) <= maxTags {
		tx.Audit(entry)
		return
	}
	for part := range slices.Chunk(tags, maxTags) {
		entry.Detail = maps.Clone(entry.Detail)
		entry.Detail[audit.KeyTags] = audit.List(part...)
		tx.Audit(entry)
	}
}

// Record commits an entry, with the events of its action if it has any.
func (a *Auditor) Record(entry audit.Entry, events ...event.Event) error {
	return a.Log.Commit(func(tx eventlog.Tx) error {
		tx.Add(events...)
		Add(tx, entry)
		return nil
	})
}

// Refuse records that an action ended in err, and returns err.
func (a *Auditor) Refuse(entry audit.Entry, err error) error {
	if auditErr := a.Record(Ended(entry, err)); auditErr != nil {
		return errors.Join(err, auditErr)
	}
	return err
}

// RecordSeen commits an entry that names messages and whom they are about.
func (a *Auditor) RecordSeen(seen audit.Entry, rows []*projections.Row) error {
	tags, err := a.SubjectTags(rows...)
	if err != nil {
		return fault.Explain(err)
	}
	ids := make([]uint64, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	return a.Record(Tagged(About(seen, audit.RangesOf(ids...)), append(tags, seen.Detail.Tags()...)))
}

// Denied records callers that were refused.
func (a *Auditor) Denied(_ context.Context, d access.Denial) error {
	refused := Entry(access.Caller{Actor: d.Actor}, audit.Login, "", audit.Detail{
		"code": audit.Text(d.Code), "operation": audit.Text(d.Operation), "peer": audit.Text(d.Peer), "count": audit.Int(d.Count),
	})
	refused.Outcome = audit.Refused
	return a.Record(refused)
}

// RecordDrops names, in one entry for each channel, the drops after delivery since the last.
func (a *Auditor) RecordDrops() error {
	a.recordingDrops.Lock()
	defer a.recordingDrops.Unlock()
	if err := a.Store.Applied(); err != nil {
		return err
	}
	drops := projections.Look(a.Store, func(s *event.Checkpoint) map[string][]uint64 { return maps.Clone(s.Drops) })
	return a.Log.Commit(func(tx eventlog.Tx) error {
		for channel, ids := range drops {
			for part := range slices.Chunk(ids, 10_000) {
				tx.Add(&event.DropsAudited{Channel: channel, Count: len(part)})
				tx.Audit(About(Entry(access.System(), audit.ContentDrop, channel, audit.Detail{}), audit.RangesOf(part...)))
			}
		}
		return nil
	})
}
