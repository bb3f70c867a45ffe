package maintain

import (
	"bytes"
	"encoding/hex"
	"slices"

	"ebb/archive"
	"ebb/engine/fault"
	"ebb/engine/pipeline"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// revival is an archived message on its way back.
type revival struct {
	event.Message
	secret  event.Secret
	fields  event.Fields
	outputs pipeline.Generation
	answers []*event.Answer // of each delivery
}

// revive turns a line of an archive back into a message, with its fields read
// by today's definitions. stored is its row, if that outlived its content, and
// claimed the records that the batch has restored so far.
func (m *Maintainer) revive(row *archive.Row, stored *projections.Row, claimed map[projections.RecordID]bool) (*revival, error) {
	now := m.Now().UnixMilli()
	today, then := m.Archive.ReadCopy(row)
	r := &revival{secret: today.Secret, fields: today.Fields}
	r.Message = event.Message{
		ID: row.ID, Channel: row.Channel, Format: event.ParseFormat(row.Format),
		Received: projections.Millis(row.Received), Active: now, Restored: now, Size: row.Size,
		Replays: row.Generation - 1, Replayed: projections.Millis(row.Replayed), Code: row.Code, Unparsed: row.Unparsed,
		DuplicateOf: row.DuplicateOf,
		Supersedes:  row.Supersedes, Superseded: projections.Millis(row.Superseded),
		Dropped: projections.Millis(row.ContentDropped),
	}
	r.Ancestors = row.Ancestors
	r.Outcome, _ = event.ParseStatus(row.Outcome)
	r.secret.Hash, _ = hex.DecodeString(row.Hash) // written by this program, under the archive's HMAC
	r.fields.Meta = nil
	if !bytes.Equal(row.Meta, then.Fields.Noted()) {
		r.fields.Meta = row.Meta
	}
	if fault.IsNoRecord(row.Code) && row.Key == "" {
		r.secret.Key = ""
	}
	r.reviveOutputs(row)

	// A hold that covered the line by the definitions of its day covers the message.
	holds, err := m.Store.Holds()
	if err != nil {
		return nil, err
	}
	holding, err := m.Archive.HoldsOn(holds, row, today, then)
	if err != nil {
		return nil, err
	}
	r.Pins = holding.IDs
	if stored != nil {
		r.Version = stored.Version + 1
		r.Superseded = stored.Superseded
		r.secret.Hold = stored.Hold
	}
	if err := m.reviveRequest(r, row); err != nil {
		return nil, err
	}
	return r, m.placeVersion(r, claimed)
}

func (r *revival) reviveOutputs(row *archive.Row) {
	g := &r.outputs
	g.Parts, g.Failure.Text = [][]byte{row.Body}, row.Error
	for _, d := range row.Deliveries {
		delivery := event.Delivery{
			Destination: d.Destination, N: d.N, Replays: d.Generation - 1, Replaced: d.Replaced,
			Attempts: d.Attempts, LastAttempt: projections.Millis(d.LastAttempt), Code: d.Code, Part: event.NoPart,
			Awaited: d.Awaited, Child: d.Child, Edited: d.Edited, Rejects: d.Rejects, For: d.For,
		}
		delivery.Status, _ = event.ParseStatus(d.Status)
		if len(d.Body) > 0 || d.Attempts > 0 || d.Code == "" {
			delivery.Part = g.Part(d.Body)
		}
		if d.Meta != "" {
			delivery.MetaPart = g.Part([]byte(d.Meta))
		}
		r.answers = append(r.answers, d.Answer)
		g.Deliveries = append(g.Deliveries, delivery)
		g.Errors = append(g.Errors, d.Error)
	}
	if !slices.ContainsFunc(row.Deliveries, func(d archive.Delivery) bool { return !d.Replaced }) {
		for _, output := range row.Outputs {
			r.Outputs = append(r.Outputs, g.Part(output))
		}
	}
}

// reviveRequest gives back the message's Idempotency-Key, unless a later request has taken it.
func (m *Maintainer) reviveRequest(r *revival, row *archive.Row) error {
	if row.IdempotencyKey == "" {
		return nil
	}
	for other, err := range m.Store.Linked(m.Store.Tags.Request(row.Channel, row.IdempotencyKey)) {
		if err != nil || other.ID != row.ID {
			return err
		}
	}
	r.secret.Request, r.secret.RequestSize = row.IdempotencyKey, row.RequestSize
	return nil
}

// placeVersion makes the newest version of a record its current one, in whatever order they are restored.
func (m *Maintainer) placeVersion(r *revival, claimed map[projections.RecordID]bool) error {
	if r.secret.Key == "" {
		return nil
	}
	key := projections.RecordID{Key: m.Store.Tags.Key(r.Channel, r.secret.Key), Tenant: m.Store.TenantTag(r.secret.Tenant)}
	current, err := m.Store.CurrentOf(r.Channel, key.Key, key.Tenant)
	if !m.Store.Defined(r.Channel).KeyPerTenant {
		key.Tenant = keys.Tag{}
	}
	if current != nil && current.ID < r.ID {
		r.Supersedes = current.ID
	}
	if r.Superseded == 0 && (claimed[key] || current != nil && current.ID > r.ID) {
		r.Superseded = r.Restored
	}
	claimed[key] = claimed[key] || r.Superseded == 0
	return err
}
