package engine

import (
	"cmp"
	"encoding/hex"
	"errors"
	"os"
	"os/user"
	"slices"
	"strconv"
	"sync"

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

// record commits an entry, with the events of its action if it has any.
func (e *Engine) record(entry audit.Entry, events ...event.Event) error {
	return e.log.Commit(func(tx eventlog.Tx) error {
		tx.Add(events...)
		tx.Audit(entry)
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

// subjectTags returns the tags of whom a message is about: its indexed fields and its key.
func (e *Engine) subjectTags(row *projections.Row) ([]string, error) {
	fields, err := e.store.Fields(row)
	if err != nil && !errors.Is(err, projections.ErrGone) {
		return nil, err
	}
	var terms []event.Term
	key := e.defined(row.Channel).Key
	for _, f := range fields.Values {
		for _, value := range f.Values {
			if f.Indexed || f.Name == key {
				terms = append(terms, event.Term{Field: f.Name, Value: value})
			}
		}
	}
	return e.auditTags("", terms), nil
}

// knownChannel returns a name that a caller gave only if it is a channel's: anything else may be an identifier.
func (e *Engine) knownChannel(name string) string { return e.defined(name).Channel }
