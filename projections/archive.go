package projections

import (
	"context"
	"encoding/hex"
	"errors"
	"iter"
	"time"

	"ebb/archive"
	"ebb/eventlog"
	"ebb/eventlog/bulk"
	"ebb/eventlog/event"
	"ebb/retention"
)

// ArchiveRows implements retention.Store.
func (s *Store) ArchiveRows(ctx context.Context, refs []retention.Ref) iter.Seq2[archive.Row, error] {
	return func(yield func(archive.Row, error) bool) {
		rows, err := s.Unchanged(refs)
		if err != nil {
			yield(archive.Row{}, err)
			return
		}
		// Reading runs ahead of the caller, which compresses and encrypts.
		for row, err := range bulk.Map(untilDone(ctx, rows), func(r *Row) int64 { return r.Size }, s.wholeForArchive) {
			if !errors.Is(err, ErrGone) && !yield(row, err) {
				return
			}
		}
	}
}

// untilDone yields rows, each with ctx's error once that has ended.
func untilDone(ctx context.Context, rows []*Row) iter.Seq2[*Row, error] {
	return func(yield func(*Row, error) bool) {
		for _, r := range rows {
			if !yield(r, ctx.Err()) {
				return
			}
		}
	}
}

// wholeForArchive is Whole, with damage as a fault of that one message.
func (s *Store) wholeForArchive(r *Row) (archive.Row, error) {
	row, err := s.Whole(r)
	if _, damaged := errors.AsType[*eventlog.DamageError](err); damaged {
		err = &archive.RowError{ID: r.ID, Err: err}
	}
	return row, err
}

// Whole returns all that is held of a message, decrypted.
func (s *Store) Whole(r *Row) (archive.Row, error) {
	secret, err := s.Secret(r)
	if err != nil {
		return archive.Row{}, err
	}
	fields, err := s.Fields(r)
	if err != nil {
		return archive.Row{}, err
	}
	row := archive.Row{
		ID: r.ID, Channel: r.Channel, Format: r.Format.String(), Status: r.Status().String(),
		Received: Time(r.Received), LastActive: Time(r.LastActive()), Size: r.Size, Generation: r.Replays + 1,
		Duplicate: r.DuplicateOf != 0, DuplicateOf: r.DuplicateOf, Unparsed: r.Unparsed,
		ContentDropped: Time(r.Dropped), Superseded: Time(r.Superseded), Supersedes: r.Supersedes,
		Hash: hex.EncodeToString(secret.Hash), IdempotencyKey: secret.Request, Tenant: secret.Tenant, Key: secret.Key,
		Hold: secret.Hold, Fields: make(map[string][]string, len(fields.Values)), Meta: fields.Noted(),
	}
	row.Outcome = r.Outcome.String()
	row.Code = r.Code
	row.Replayed = Time(r.Replayed)
	row.RequestSize = secret.RequestSize
	for _, ref := range secret.Refs {
		row.Refs = append(row.Refs, archive.Ref(ref))
	}
	if r.HasClock {
		row.Clock = time.UnixMilli(r.Clock).UTC()
	}
	for _, field := range fields.Values {
		row.Fields[field.Name] = field.Values
	}
	row.Ancestors, row.Tenants = r.Ancestors, secret.Tenants
	row.Source, row.Lookups, row.Reply = fields.Source, fields.Lookups, fields.Reply
	for _, field := range fields.Added {
		if row.Added == nil {
			row.Added = map[string][]string{}
		}
		row.Added[field.Name] = field.Values
	}
	content := s.Content(r)
	if r.Dropped == 0 {
		if row.Body, err = content.Body(); err != nil {
			return row, err
		}
	}
	if row.Error, err = content.Error(nil); err != nil {
		return row, err
	}
	for i := range r.Deliveries {
		delivery, err := content.whole(&r.Deliveries[i])
		if err != nil {
			return row, err
		}
		row.Deliveries = append(row.Deliveries, delivery)
	}
	row.Outputs, err = content.Outputs()
	return row, err
}

func (c *Content) whole(d *event.Delivery) (whole archive.Delivery, err error) {
	whole = archive.Delivery{
		Destination: d.Destination, Generation: d.Replays + 1, N: d.N, Status: d.Status.String(),
		Attempts: d.Attempts, LastAttempt: Time(d.LastAttempt), Replaced: d.Replaced, Code: d.Code,
		Awaited: d.Awaited, Child: d.Child, Edited: d.Edited, Rejects: d.Rejects, For: d.For,
	}
	if whole.Error, err = c.Error(d); err != nil || c.row.Dropped != 0 {
		return whole, err
	}
	if whole.Body, err = c.Output(d); err != nil {
		return whole, err
	}
	if whole.Answer, err = c.Answer(d); err != nil {
		return whole, err
	}
	meta, err := c.Meta(d)
	whole.Meta = string(meta)
	return whole, err
}
