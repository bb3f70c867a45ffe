package receive

import (
	"ebb/engine/connector"
	"ebb/engine/fault"
	"ebb/engine/pipeline"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// commitLinked is commit for messages whose meaning depends on what is stored:
// a key, a reference, or an Idempotency-Key. For a repeated request it stores
// nothing, and returns the first answer.
func (box *Inbox) commitLinked(in intake, s *project.Schema, arrivals []arrival) (repeated []uint64, err error) {
	var tags []keys.Tag
	for i := range arrivals {
		if a := &arrivals[i]; a.Secret.Key != "" {
			a.key = box.Store.Tags.Key(box.name, a.Secret.Key)
			tags = append(tags, a.key)
		}
	}
	request := in.IdempotencyKey
	if request != "" && len(in.caller.Tenants) > 0 {
		request = in.caller.Actor + " " + request // one tenant's key must not answer for another's
	}
	if request != "" {
		tags = append(tags, box.Store.Tags.Request(box.name, request))
	}
	if err := box.Store.ExpectLookups(len(tags)); err != nil {
		return nil, err
	}
	defer box.keyed.lock(tags)()
	commit := func(add func(eventlog.Tx, []uint64)) (err error) {
		repeated, err = box.linkAndCommit(in, s, request, arrivals, add)
		return err
	}
	if in.handOver != nil {
		return nil, in.handOver.Around(commit)
	}
	err = box.Deleter.BetweenDecisions(func() error { return commit(nil) })
	return repeated, err
}

func (box *Inbox) linkAndCommit(
	in intake, s *project.Schema, request string, arrivals []arrival, add func(eventlog.Tx, []uint64),
) (repeated []uint64, err error) {
	if err := box.Store.Applied(); err != nil {
		return nil, err
	}
	if request != "" && len(arrivals) > 0 {
		if repeated, err = box.firstAnswer(box.Store.Tags.Request(box.name, request)); err != nil {
			return nil, err
		} else if repeated != nil {
			return repeated, box.checkRepeat(repeated, arrivals)
		}
		// A message that is not stored counts as taken only once it is sent, so its sender must be able to try again.
		if first := &arrivals[0]; !box.outbox.PassesThrough() {
			first.Secret.Request, first.Secret.RequestSize = request, len(arrivals)
			first.sealRow = event.Marshal(&first.Secret)
		}
	}
	if err := box.supersede(in, arrivals); err != nil {
		return nil, err
	}
	return nil, box.commit(in, s, arrivals, add)
}

func (box *Inbox) firstAnswer(request keys.Tag) (ids []uint64, err error) {
	for row, err := range box.Store.Linked(request) {
		if err != nil {
			return nil, err
		}
		secret, err := box.Store.Secret(row)
		for i := range max(secret.RequestSize, 1) {
			ids = append(ids, row.ID+uint64(i))
		}
		return ids, err
	}
	return nil, nil
}

// checkRepeat refuses a request whose messages differ from those that its Idempotency-Key first came with.
func (box *Inbox) checkRepeat(first []uint64, arrivals []arrival) error {
	same := len(first) == len(arrivals)
	for i := 0; same && i < len(first); i++ {
		row, err := box.Store.Row(first[i])
		if err != nil {
			return err
		}
		same = row == nil || row.Fingerprint == arrivals[i].fingerprint // what has been deleted cannot be compared
	}
	if same {
		return nil
	}
	return fault.Errorf(fault.Unprocessable, connector.CodeKeyReused, "this Idempotency-Key was used for another body").
		WithHint("give each request a key of its own; nothing of this one was stored")
}

// supersede decides which version each arrival replaces, and carries the record's own hold over.
func (box *Inbox) supersede(in intake, arrivals []arrival) error {
	store := box.Store
	latest := make(map[projections.RecordID]*arrival, len(arrivals))
	perTenant := store.Defined(box.name).KeyPerTenant
	for i := range arrivals {
		a := &arrivals[i]
		if a.Secret.Key == "" {
			continue
		}
		var moved, held bool
		tenant := store.TenantTag(a.Secret.Tenant)
		record := projections.RecordID{Key: a.key}
		if perTenant {
			record.Tenant = tenant
		}
		if a.follows = latest[record]; a.follows != nil {
			moved = a.follows.Secret.Tenant != a.Secret.Tenant
			held = a.follows.Secret.Hold
		} else if current, err := store.CurrentOf(box.name, a.key, tenant); err != nil {
			return err
		} else if current != nil {
			a.message.Supersedes = current.ID
			moved = current.Tenant != tenant
			held = current.Hold
		}
		if in.write != nil && in.write.Base != 0 && in.write.Base != a.message.Supersedes {
			return ErrMoved
		}
		switch {
		case moved && in.Strict:
			return fault.Errorf(fault.Refused, "tenant-conflict", "record %d: its key belongs to another tenant", i+1).
				WithHint("use another key, or delete the record first")
		case moved:
			const cause = "its key belongs to another tenant"
			a.Generation = pipeline.FailedGeneration(in.Messages[i], pipeline.Failure{
				Code: fault.CodeBadRecord, Summary: cause, Text: cause,
			})
			a.Secret.Key = ""
			a.follows = nil
			a.message.Supersedes = 0
			a.sealRow = event.Marshal(&a.Secret)
			continue
		case held && !a.HoldSaid:
			a.Secret.Hold = true
			a.sealRow = event.Marshal(&a.Secret)
		}
		a.placesHold = a.Secret.Hold && !held
		a.releasesHold = held && !a.Secret.Hold
		latest[record] = a
	}
	return nil
}
