package engine

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"ebb/engine/admin"
	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
	"ebb/retention"
)

// isDerived reports whether every stored message was read by the channel's current definitions.
func (c *channel) isDerived() bool {
	return c.e.defined(c.name).Derivation == c.schema.Load().derivation
}

// derived returns once every channel's stored messages follow its definitions.
func (e *Engine) derived(ctx context.Context, progress admin.ProgressFunc) error {
	// Not Lock: a reload holds sweeping while it waits for its old source, whose receipts wait here.
	for e.underived.Load() {
		if e.sweeping.TryLock() {
			defer e.sweeping.Unlock()
			return e.derive(ctx, progress)
		} else if !sleep(ctx, 10*time.Millisecond) {
			return ctx.Err()
		}
	}
	return nil
}

// derive reads the fields of stored messages again where their definitions
// changed. It can be stopped and run again. The caller holds sweeping.
func (e *Engine) derive(ctx context.Context, progress admin.ProgressFunc) error {
	for _, c := range e.allChannels() {
		if c.isDerived() {
			continue
		}
		s, last, done := c.schema.Load(), e.defined(c.name), int64(0)
		if err := e.store.Flushed(); err != nil {
			return err
		}
		all := e.store.Rows(projections.Filter{Channels: []string{c.name}, Hidden: true, OldestFirst: true})
		err := inBatches(ctx, all, func(rows []*projections.Row) error {
			done += int64(len(rows))
			progress("reading the fields of "+c.name+" again", done, 0)
			return e.deciding(func() error { return e.deriveRows(s, rows, last.Clock != s.clock) })
		})
		if err != nil {
			return err
		}
		last.Derivation = s.derivation
		if err := errors.Join(e.log.Append(new(s.definition(last))), e.store.Flushed()); err != nil {
			return err
		}
	}
	e.underived.Store(false)
	return nil
}

// rederived is one message's sealed parts as they should now be.
type rederived struct {
	event.Derived
	secret, fields []byte
}

func (e *Engine) deriveRows(s *schema, rows []*projections.Row, newClock bool) error {
	holds, err := e.store.Holds()
	if err != nil {
		return err
	}
	var changes []*rederived
	var pairs []keys.Pair
	for _, stale := range rows {
		row, err := e.store.Row(stale.ID)
		if err != nil {
			return err
		} else if row == nil || row.Unreadable {
			continue
		}
		change, err := e.rederive(s, row, holds, newClock)
		if err != nil {
			return err
		} else if change == nil {
			continue
		}
		var pair keys.Pair
		if pair[keys.Row], err = e.log.Keys.Get(row.KeySlot(), keys.Row); err == nil && change.fields != nil {
			pair[keys.Content], err = e.log.Keys.Get(row.KeySlot(), keys.Content)
		}
		if changes, pairs = append(changes, change), append(pairs, pair); err != nil {
			return err
		}
	}
	return e.log.Commit(func(tx eventlog.Tx) error {
		for i, c := range changes {
			c.Row, c.Fields = tx.Seal(&pairs[i][keys.Row], c.ID, c.secret), tx.Seal(&pairs[i][keys.Content], c.ID, c.fields)
			tx.Add(&c.Derived)
		}
		return nil
	})
}

// rederive returns nil for a message that reads as it did.
func (e *Engine) rederive(s *schema, row *projections.Row, holds *projections.Holds, newClock bool) (*rederived, error) {
	old, err := e.store.Secret(row)
	if err != nil {
		return nil, err
	}
	oldFields, err := e.store.Fields(row)
	if err != nil {
		return nil, err
	}
	change, secret := &rederived{Derived: event.Derived{ID: row.ID, Unparsed: row.Unparsed}}, old
	if row.Dropped == 0 {
		body, err := e.store.Content(row).Body()
		if err != nil {
			return nil, err
		}
		r := s.read(body)
		s.note(&r.fields, oldFields.Meta)
		secret.Tenant, secret.Refs, secret.Clock = r.secret.Tenant, r.secret.Refs, r.secret.Clock
		if row.Code != codeBadRecord {
			secret.Key = r.secret.Key
		}
		if r.holdSaid {
			secret.Hold = r.secret.Hold
		}
		change.Unparsed, change.fields = r.unparsed != nil, event.Marshal(&r.fields)
	} else if newClock {
		secret.Clock = nil // nothing is left to read it from, so the row is kept
	}
	secret.Hold = secret.Hold && s.settings.Retention.Hold != ""
	change.secret = event.Marshal(&secret)
	if bytes.Equal(change.secret, event.Marshal(&old)) && change.Unparsed == row.Unparsed && (row.Dropped != 0 || bytes.Equal(change.fields, event.Marshal(&oldFields))) {
		return nil, nil
	}
	// An edit to the definitions must not free a message from a hold that covers it.
	holding, err := holds.On(row)
	change.Pins = slices.Clone(holding.IDs)
	return change, err
}

// batchBytes ends a batch of large messages early.
const batchBytes = 8 << 20

// inBatches calls each with as many rows at a time as a sweep takes.
func inBatches(ctx context.Context, rows iter.Seq2[*projections.Row, error], each func([]*projections.Row) error) error {
	var batch []*projections.Row
	size := int64(0)
	for row, err := range rows {
		if err != nil {
			return err
		}
		if batch, size = append(batch, row), size+row.Size; len(batch) < retention.BatchSize && size < batchBytes {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := each(batch); err != nil {
			return err
		}
		batch, size = nil, 0
	}
	if len(batch) == 0 {
		return nil
	}
	return each(batch)
}
