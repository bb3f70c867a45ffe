package receive

import (
	"context"
	"crypto/sha256"
	"time"

	"ebb/engine/alarm"
	"ebb/engine/auditlog"
	"ebb/engine/connector"
	"ebb/engine/fault"
	"ebb/engine/pipeline"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// arrival is one message on its way into a commit.
type arrival struct {
	project.Reading
	pipeline.Generation
	message     event.Message
	fingerprint uint64
	key         keys.Tag
	// What is sealed, ready so that the committer's lock is held only for sealing.
	sealRow, sealFields, sealParts []byte
	// follows is an earlier arrival of the same intake that this one supersedes.
	follows *arrival
	// placesHold is set if this version puts the record's own hold on, and releasesHold if it takes that off.
	placesHold, releasesHold bool
	// tenantClosed is set if the message was refused for its tenant.
	tenantClosed bool
	id           uint64
	// awaitsScripts is set if its scripts run once it is stored, before its sender is answered.
	awaitsScripts bool
	// reply is what its sender gets in place of an acknowledgement.
	reply     *connector.Reply
	ancestors []event.Ancestor
}

const (
	// partBytes is how much output is held before an intake that can be stored in parts commits one.
	partBytes = 16 << 20
	// mostGrowth bounds what scripts add to an intake that is stored all or none.
	mostGrowth = 128 << 20
)

// divisible reports whether an intake's messages may be stored by several commits.
func (in *intake) divisible() bool {
	cursorsDivide := in.CursorsAt != nil || len(in.Cursors) == 0
	return !in.Strict && in.IdempotencyKey == "" && in.handOver == nil && cursorsDivide
}

func (box *Inbox) store(ctx context.Context, in intake, s *project.Schema, l *pipeline.Pipeline) (r receipt, err error) {
	now := box.Now()
	r.arrivals = make([]arrival, len(in.Messages))
	inParts := in.divisible() && !box.outbox.PassesThrough()
	from, growth := 0, 0
	when := box.whenScriptsRun(in, l)
	for i, body := range in.Messages {
		a := &r.arrivals[i]
		a.Reading = s.Read(body)
		if l.Scripted() {
			a.Fields.Source = in.Source(i)
		}
		if in.handOver != nil {
			a.inherit(s, in.handOver.From[i])
		}
		if err := box.validate(&in, s, i, a); err != nil {
			return r, err
		}
		if when, err = box.runScripts(ctx, a, l, when, pipeline.Call{Body: body, Received: now}); err != nil {
			return r, err
		}
		if a.Failure.Code == fault.CodeRejected && in.fromSource && in.Strict && len(in.Messages) > 1 {
			// One answer stands for them all, so none may be delivered.
			return r, fault.Errorf(fault.Usage, fault.CodeRejected, "message %d of %d: %s", i+1, len(in.Messages), a.Failure.Text).
				WithHint("mend it and send them again: none was stored")
		}
		box.route(in, a)
		box.prepare(a, s, l, body, now)
		growth -= len(body)
		for _, part := range a.Parts {
			growth += len(part)
		}
		switch next := i + 1; {
		case next == len(in.Messages):
		case growth > partBytes && inParts:
			if err := box.storePart(in, s, &r, from, next); err != nil {
				return r, err
			}
			from, growth = next, 0
		case growth > mostGrowth && in.Strict:
			return r, fault.Errorf(fault.TooLarge, fault.CodeTooLarge,
				"the scripts make over %d MiB of the first %d messages, which are stored all or none", mostGrowth>>20, next).
				WithHint("send fewer at a time")
		}
	}
	err = box.storePart(in, s, &r, from, len(in.Messages))
	return r, err
}

// storePart commits the arrivals from one index up to another, and lets go of their outputs.
func (box *Inbox) storePart(in intake, s *project.Schema, r *receipt, from, to int) (err error) {
	arrivals := r.arrivals[from:to]
	if in.CursorsAt != nil && len(arrivals) < len(in.Messages) {
		in.Cursors = in.CursorsAt(from, to)
	}
	in.Messages = in.Messages[from:to]
	var first []uint64
	if s.Settings.Key == "" && len(s.Settings.Refs) == 0 && in.IdempotencyKey == "" && in.handOver == nil {
		err = box.commit(in, s, arrivals, nil)
	} else {
		first, err = box.commitLinked(in, s, arrivals)
	}
	if first != nil {
		r.ids, r.repeated = first, true
		return err
	}
	for i := range arrivals {
		r.ids = append(r.ids, arrivals[i].id)
		if to < len(r.arrivals) {
			arrivals[i].Parts, arrivals[i].sealParts = nil, nil
		}
	}
	return err
}

// validate refuses a whole intake for one message, or marks that message as failed.
func (box *Inbox) validate(in *intake, s *project.Schema, i int, a *arrival) error {
	code, cause := s.Refusal(&a.Reading)
	switch {
	case code != "" && in.Strict:
		return fault.Errorf(fault.Usage, code, "record %d: %s", i+1, cause).
			WithHint("mend it and send the request again: nothing of it was stored")
	case !in.caller.Sees(box.name, a.Secret.Tenant):
		return fault.Errorf(fault.Forbidden, fault.CodeForbidden, "record %d is not of a tenant that this token may write for", i+1)
	case in.handOver == nil && box.closedTag(a.Secret.Tenant) != "":
		return errTenantClosed
	case code != "":
		a.Secret.Key = "" // so that it supersedes nothing
		a.Generation = pipeline.FailedGeneration(in.Messages[i], pipeline.Failure{Code: code, Summary: cause, Text: cause})
	}
	return in.write.check(a)
}

// prepare does all the work on one message that needs no lock.
func (box *Inbox) prepare(a *arrival, s *project.Schema, l *pipeline.Pipeline, body []byte, now time.Time) {
	hash := sha256.Sum256(body)
	a.Secret.Hash = hash[:]
	a.fingerprint = box.Store.Tags.Fingerprint(box.name, hash[:])
	a.message = event.Message{
		Channel: box.name, Received: now.UnixMilli(), Size: int64(len(body)), Format: s.Format.Number,
		Unparsed:  a.Unparsed != nil,
		Ancestors: a.ancestors,
	}
	if box.outbox.PassesThrough() {
		a.message.Dropped = a.message.Received
		a.Secret.Hash = nil
	} else {
		a.NoteIn(s, &a.Fields)
		a.message.Outputs = l.Kept(&a.Generation)
		a.sealFields = project.EncodeFields(&a.Fields)
		a.sealParts = event.Pack(a.Parts)
	}
	a.sealRow = event.Marshal(&a.Secret)
}

// commit gives the arrivals their ids and writes them, with the cursors of their files.
// add, unless nil, puts more in the same commit.
func (box *Inbox) commit(in intake, s *project.Schema, arrivals []arrival, add func(eventlog.Tx, []uint64)) error {
	if err := box.LoadDuplicates(); err != nil {
		return err
	}
	var cursors []connector.Cursor
	if !box.outbox.PassesThrough() {
		cursors = in.Cursors
	}
	err := box.Log.Commit(func(tx eventlog.Tx) error {
		for i := range arrivals {
			a := &arrivals[i]
			id, pair, err := tx.NewMessage()
			if err != nil {
				return err
			}
			a.id = id
			m := a.message
			m.ID = id
			m.DuplicateOf = box.duplicates.see(a.fingerprint, id)
			if a.follows != nil {
				m.Supersedes = a.follows.id
			}
			m.Row = tx.Seal(&pair[keys.Row], id, a.sealRow)
			m.Fields = tx.Seal(&pair[keys.Content], id, a.sealFields)
			m.Parts = tx.Seal(&pair[keys.Content], id, a.sealParts)
			m.Outcome = a.Outcome
			m.Code = a.Failure.Code
			m.Error = a.Seal(tx, &pair[keys.Content], id)
			m.Deliveries = a.Deliveries
			tx.Add((*event.Received)(&m))
			tx.AddOpened(event.Opened{ID: id, Secret: &a.Secret, Fields: &a.Fields})
		}
		if add != nil {
			add(tx, idsOf(arrivals))
		}
		if in.byHand {
			tx.Audit(auditlog.About(auditlog.Entry(in.caller, audit.Send, box.name, nil), audit.RangesOf(idsOf(arrivals)...)))
		}
		box.auditHoldFields(tx, s, in.caller, arrivals)
		return box.addCursors(tx, cursors)
	})
	if err != nil {
		for i := range arrivals {
			box.duplicates.forget(arrivals[i].fingerprint, arrivals[i].id)
		}
		box.Logger.Error("messages could not be stored", "channel", box.name, "error", err)
		return fault.Errorf(fault.Unavailable, alarm.StoreFailing, "the message could not be stored: %v", err).
			WithHint("send it again")
	}
	return nil
}

func idsOf(arrivals []arrival) []uint64 {
	ids := make([]uint64, len(arrivals))
	for i := range arrivals {
		ids[i] = arrivals[i].id
	}
	return ids
}
