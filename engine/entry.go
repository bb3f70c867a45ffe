package engine

import (
	"cmp"
	"encoding/hex"
	"errors"
	"maps"
	"os"
	"os/user"
	"slices"
	"strconv"
	"sync"

	"ebb/archive"
	"ebb/engine/admin"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// self is the operating system user that this process runs as.
var self = sync.OnceValue(func() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return "uid:" + strconv.Itoa(os.Getuid())
})

// system is the caller of what the engine does by itself.
func system() admin.Caller {
	return admin.Caller{Actor: self(), Role: admin.Admin, Progress: func(string, int64, int64) {}}
}

func entry(caller admin.Caller, action audit.Action, channel string, detail audit.Detail) audit.Entry {
	if detail == nil {
		detail = audit.Detail{}
	}
	return audit.Entry{Actor: cmp.Or(caller.Actor, self()), Action: action, Outcome: audit.OK, Channel: channel, Detail: detail}
}

// about makes an entry name messages.
func about(e audit.Entry, ids audit.Ranges) audit.Entry {
	if len(ids) > 0 {
		e.Detail[audit.KeyIDs], e.Detail["count"] = audit.IDs(ids), audit.Int(ids.Count())
	}
	if ids.Count() == 1 {
		e.Message = ids[0].First
	}
	return e
}

// tagged makes an entry name values by their keyed tags.
func tagged(e audit.Entry, tags []string) audit.Entry {
	if slices.Sort(tags); len(tags) > 0 {
		e.Detail[audit.KeyTags] = audit.List(slices.Compact(tags)...)
	}
	return e
}

// ended gives an entry the outcome that an error stands for. Only the error's code goes in.
func ended(e audit.Entry, err error) audit.Entry {
	if err == nil {
		return e
	}
	fault := admin.AsError(err)
	switch e.Detail["code"] = audit.Text(fault.Code); fault.Kind {
	case admin.NotFound:
		e.Outcome = audit.NotFound
	case admin.Failed, admin.Unavailable:
		e.Outcome = audit.Failed
	default:
		e.Outcome = audit.Refused
	}
	return e
}

// maxTags keeps an entry well within what NATS and a syslog server take in one message.
const maxTags = 4096

// addEntry repeats an entry that has too many tags, each time with a part of them.
func addEntry(tx eventlog.Tx, entry audit.Entry) {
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

// record commits an entry, with the events of its action if it has any.
func (e *Engine) record(entry audit.Entry, events ...event.Event) error {
	return e.log.Commit(func(tx eventlog.Tx) error {
		tx.Add(events...)
		addEntry(tx, entry)
		return nil
	})
}

// refuse records that an action ended in err, and returns err.
func (e *Engine) refuse(entry audit.Entry, err error) error {
	if auditErr := e.record(ended(entry, err)); auditErr != nil {
		return errors.Join(err, auditErr)
	}
	return err
}

// auditTags returns the tags by which entries name a tenant, if any, and field values.
func (e *Engine) auditTags(tenant string, terms []event.Term) (tags []string) {
	tagger := projections.Tagger{Tagger: e.log.Root.Audit}
	if tenant != "" {
		tag := tagger.Tenant(tenant)
		tags = append(tags, hex.EncodeToString(tag[:]))
	}
	for _, t := range terms {
		tag := tagger.Field(t.Field, t.Value)
		tags = append(tags, hex.EncodeToString(tag[:]))
	}
	return tags
}

// subjectTags returns the tags of whom messages are about.
func (e *Engine) subjectTags(rows ...*projections.Row) (tags []string, err error) {
	for _, row := range rows {
		fields, err := e.store.Fields(row)
		if unlessGone(err) != nil {
			return nil, err
		}
		for _, f := range fields.Values {
			tags = append(tags, e.fieldTags(row.Channel, f.Name, f.Values)...)
		}
	}
	return tags, nil
}

// copyTags is subjectTags for a line of an archive.
func (e *Engine) copyTags(row *archive.Row) (tags []string) {
	for name, values := range row.Fields {
		tags = append(tags, e.fieldTags(row.Channel, name, values)...)
	}
	return tags
}

// fieldTags passes over the fields that a retention rule reads, which name nobody.
func (e *Engine) fieldTags(channel, name string, values []string) []string {
	if c := e.channel(channel); c != nil {
		if rule := &c.schema.Load().settings.Retention; name == rule.Field || name == rule.Hold {
			return nil
		}
	}
	terms := make([]event.Term, len(values))
	for i, value := range values {
		terms[i] = event.Term{Field: name, Value: value}
	}
	return e.auditTags("", terms)
}

// recordSeen commits an entry that names messages and whom they are about.
func (e *Engine) recordSeen(seen audit.Entry, rows []*projections.Row) error {
	tags, err := e.subjectTags(rows...)
	if err != nil {
		return explain(err)
	}
	ids := make([]uint64, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	return e.record(tagged(about(seen, audit.RangesOf(ids...)), append(tags, seen.Detail.Tags()...)))
}

// knownChannel returns a name that a caller gave only if it is a channel's: anything else may be an identifier.
func (e *Engine) knownChannel(name string) string { return e.defined(name).Channel }
