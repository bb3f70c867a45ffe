package engine

import (
	"bytes"
	"context"
	"errors"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"ebb/engine/admin"
	"ebb/engine/connector"
	"ebb/engine/field"
	"ebb/engine/hl7"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// keyedChannel finds a channel whose messages are records with a key.
func (e *Engine) keyedChannel(ctx context.Context, caller admin.Caller, name string) (*channel, error) {
	c, err := e.namedChannel(ctx, name)
	if err != nil {
		return nil, err
	}
	if c.schema.Load().settings.Key == "" {
		return nil, admin.Errorf(admin.Refused, "no-key", "channel %s has no key, so its messages cannot be reached by one", name).
			WithHint("set `format: json` and `key:` in its channel.yaml")
	}
	return c, e.derived(ctx, caller.Progress)
}

var errNoRecord = admin.Errorf(admin.NotFound, codeNotFound, "there is no record with that key")

// recordEntry is an audit entry that names a record's key by its tag.
func (c *channel) recordEntry(caller admin.Caller, action audit.Action, key string) audit.Entry {
	return tagged(entry(caller, action, c.name, nil), c.e.auditTags("", []event.Term{{Field: c.schema.Load().settings.Key, Value: key}}))
}

// readRecord returns a record's current version, once that is audited.
func (c *channel) readRecord(caller admin.Caller, key string) (admin.Record, error) {
	for e := c.e; ; {
		if err := e.store.Applied(); err != nil {
			return admin.Record{}, err
		}
		row, err := e.store.Current(e.store.Tags.Key(c.name, key))
		if err != nil {
			return admin.Record{}, err
		} else if !e.sees(caller, row) {
			return admin.Record{}, e.refuse(c.recordEntry(caller, audit.ContentView, key), errNoRecord)
		}
		var body []byte
		if row, err = e.look(caller, audit.ContentView, row.ID, true); err == nil {
			body, err = e.store.Content(row).Body()
		}
		// That version went between the two reads, and there may be a newer one.
		if fault, ok := errors.AsType[*admin.Error](err); errors.Is(err, projections.ErrGone) || ok && fault.Kind == admin.NotFound {
			continue
		} else if err != nil {
			return admin.Record{}, explain(err)
		}
		return admin.Record{ID: row.ID, Key: key, Body: body}, nil
	}
}

// GetRecord implements admin.Service.
func (e *Engine) GetRecord(ctx context.Context, caller admin.Caller, req admin.RecordRequest) (admin.Record, error) {
	c, err := e.keyedChannel(ctx, caller, req.Channel)
	if err != nil {
		return admin.Record{}, err
	}
	return c.readRecord(caller, req.Key)
}

// object checks the body of a put or a patch.
func object(body []byte) ([]byte, error) {
	body = bytes.TrimPrefix(body, []byte(hl7.BOM))
	err := field.CheckJSON(body)
	if err == nil && !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		err = errors.New("it is not a JSON object")
	}
	if err != nil {
		return nil, admin.Errorf(admin.Usage, codeUnparsed, "the request body: %v", err).WithHint("send one JSON object")
	}
	return body, nil
}

func (c *channel) writeRecord(ctx context.Context, caller admin.Caller, body []byte, w write) (admin.Record, error) {
	if limit := c.e.project().Limits.MaxMessage; int64(len(body)) > limit {
		return admin.Record{}, admin.Errorf(admin.TooLarge, admin.CodeTooLarge, "the record is over the limit of %d bytes", limit).WithHint("raise limits.maxMessage")
	}
	r, err := c.receive(ctx, intake{connector.Batch{Messages: [][]byte{body}, Strict: true}, caller, &w})
	if err != nil {
		return admin.Record{}, err
	}
	return admin.Record{ID: r.ids[0], Key: w.key, Body: body}, nil
}

// PutRecord implements admin.Service.
func (e *Engine) PutRecord(ctx context.Context, caller admin.Caller, req admin.WriteRequest) (admin.Record, error) {
	c, err := e.keyedChannel(ctx, caller, req.Channel)
	if err == nil {
		req.Body, err = object(req.Body)
	}
	if err != nil {
		return admin.Record{}, err
	}
	return c.writeRecord(ctx, caller, req.Body, write{key: req.Key})
}

// PatchRecord implements admin.Service.
func (e *Engine) PatchRecord(ctx context.Context, caller admin.Caller, req admin.WriteRequest) (admin.Record, error) {
	c, err := e.keyedChannel(ctx, caller, req.Channel)
	if err == nil {
		req.Body, err = object(req.Body)
	}
	if err != nil {
		return admin.Record{}, err
	}
	// Patches of one record take turns, so that only a put can make one start again.
	defer e.keyed.lock([]keys.Tag{e.store.Tags.Tag("patch", c.name, req.Key)})()
	for ctx.Err() == nil {
		old, err := c.readRecord(caller, req.Key)
		if err != nil {
			return old, err
		}
		merged, err := jsonpatch.MergePatch(old.Body, req.Body)
		if err != nil {
			return admin.Record{}, admin.Errorf(admin.Usage, codeBadRecord, "the patch does not apply: the record is not a JSON object")
		}
		said := c.schema.Load().read(req.Body)
		if record, err := c.writeRecord(ctx, caller, merged, write{req.Key, old.ID, said.holdSaid}); !errors.Is(err, errMoved) {
			return record, err
		}
	}
	return admin.Record{}, ctx.Err()
}

// DeleteRecord implements admin.Service. Every version of the record goes.
func (e *Engine) DeleteRecord(ctx context.Context, caller admin.Caller, req admin.RecordRequest) (result admin.ActionResult, err error) {
	c, err := e.keyedChannel(ctx, caller, req.Channel)
	if err != nil {
		return result, err
	}
	done := c.recordEntry(caller, audit.Delete, req.Key)
	gone, err := c.deleteRecord(ctx, caller, e.store.Tags.Key(c.name, req.Key), &done)
	if err != nil {
		return result, e.refuse(done, explain(err))
	}
	result.IDs = slices.Collect(gone.All())
	return result, errors.Join(e.record(done), e.store.Erase())
}

func (c *channel) deleteRecord(ctx context.Context, caller admin.Caller, key keys.Tag, done *audit.Entry) (audit.Ranges, error) {
	e := c.e
	e.maintenance.Lock()
	defer e.maintenance.Unlock()
	defer e.keyed.lock([]keys.Tag{key})()
	holds, err := e.currentHolds()
	if err != nil {
		return nil, err
	}
	current, err := e.store.Current(key)
	if err != nil {
		return nil, err
	} else if !e.sees(caller, current) {
		return nil, errNoRecord
	}
	done.Message = current.ID
	held := admin.Errorf(admin.Refused, codeHeld, "the record is held").WithHint("`ebb messages show` names the hold")
	r := removal{caller: caller, channel: c.name, reason: byRequest, judge: unlessHeld}
	for row, err := range e.store.Linked(key) {
		if err != nil {
			return nil, err
		} else if row.Tenant != current.Tenant {
			continue // left by an earlier owner of the key
		}
		if verdict, err := unlessHeld(row, holds); err != nil || verdict == projections.Held {
			return nil, errors.Join(err, held)
		}
		r.rows = append(r.rows, row)
	}
	result, err := e.remove(ctx, r)
	switch {
	case err != nil || result.ids.Contains(current.ID):
		return result.ids, err
	case result.Held > 0:
		return nil, held
	}
	return nil, admin.Errorf(admin.Failed, "hook-failed", "a beforeDelete hook failed, so the record is kept").WithHint("the log names the hook; try again once it is mended")
}

// pageBytes ends a page of large records early.
const pageBytes = 32 << 20

// Records implements admin.Service.
func (e *Engine) Records(ctx context.Context, caller admin.Caller, req admin.RecordsRequest) (result admin.RecordsResult, err error) {
	q, err := e.searchQuery(ctx, caller, admin.Filter{Channel: req.Channel, Tenant: req.Tenant, Where: req.Where}, audit.Search)
	if err != nil {
		return result, err
	}
	q.filter.Before = req.Before
	var rows []*projections.Row
	var ids []uint64
	tags, size := e.auditTags(q.Tenant, q.Where), int64(0)
	for row, err := range q.rows(ctx, caller.Progress) {
		if err != nil {
			return result, explain(err)
		} else if row.Superseded != 0 || row.Dropped != 0 || row.Code == codeUnparsed || row.Code == codeBadRecord {
			continue
		} else if len(rows) == req.Limit || size > pageBytes {
			result.Next = &rows[len(rows)-1].ID
			break
		}
		more, err := e.subjectTags(row)
		if err != nil {
			return result, explain(err)
		}
		rows, ids, tags, size = append(rows, row), append(ids, row.ID), append(tags, more...), size+row.Size
	}
	seen := entry(caller, audit.ContentView, q.Channel, audit.Detail{"results": audit.Int(len(rows))})
	if err := e.record(tagged(about(seen, audit.RangesOf(ids...)), tags)); err != nil {
		return result, err
	}
	for _, row := range rows {
		secret, secretErr := e.store.Secret(row)
		body, err := e.store.Content(row).Body()
		if err = errors.Join(err, secretErr); unlessGone(err) != nil {
			return result, explain(err)
		} else if err == nil {
			result.Records = append(result.Records, admin.Record{ID: row.ID, Key: secret.Key, Body: e.asJSON(row, body)})
		}
	}
	return result, nil
}
