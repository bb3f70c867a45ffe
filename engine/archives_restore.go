package engine

import (
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"time"

	"ebb/archive"
	"ebb/engine/admin"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// RestoreArchive implements admin.Service.
func (e *Engine) RestoreArchive(ctx context.Context, caller admin.Caller, req admin.ArchiveRequest) (result admin.ArchiveRestoreResult, err error) {
	path, done, err := e.openArchive(ctx, caller, audit.ArchiveRestore, req.File)
	if err != nil {
		return result, err
	}
	e.sweeping.Lock()
	defer e.sweeping.Unlock()
	if err := e.derive(ctx, caller.Progress); err != nil {
		return result, err
	}
	e.maintenance.Lock()
	defer e.maintenance.Unlock()
	file := audit.Detail{"file": done.Detail["file"]}
	var batch []archive.Row
	size := int64(0)
	flush := func() error {
		defer func() { batch, size = nil, 0 }()
		return e.deciding(func() error {
			return e.restoreRows(entry(caller, audit.ArchiveRestore, done.Channel, maps.Clone(file)), batch, &result)
		})
	}
	for row, err := range archive.Scan(path, e.project().archiveKeys(), archive.Whole) {
		if batch, size = append(batch, row), size+row.Size; err == nil && size > batchBytes {
			err = errors.Join(ctx.Err(), flush())
		}
		if err != nil {
			return result, e.refuse(done, archiveFault(req.File, err))
		}
	}
	if err := flush(); err != nil {
		return result, e.refuse(done, explain(err))
	}
	if result.Restored = len(result.IDs); result.Restored == 0 {
		file["count"], file["present"], file["purged"] = audit.Int(0), audit.Int(result.Present), audit.Int(result.Purged)
		return result, e.record(entry(caller, audit.ArchiveRestore, done.Channel, file))
	}
	return result, e.store.Erase()
}

// revival is an archived message on its way back.
type revival struct {
	event.Message
	secret  event.Secret
	fields  event.Fields
	outputs generation
}

func (e *Engine) restoreRows(done audit.Entry, rows []archive.Row, result *admin.ArchiveRestoreResult) error {
	var revivals []*revival
	var ids []uint64
	next, err := e.nextID()
	if err != nil {
		return err
	}
	claimed := map[keys.Tag]bool{}
	for i := range rows {
		row := &rows[i]
		stored, err := e.store.Row(row.ID)
		switch {
		case err != nil:
			return err
		case row.ID >= next || stored != nil && (stored.Channel != row.Channel || stored.Received != row.Received.UnixMilli()):
			return admin.Errorf(admin.Refused, "foreign-archive", "message %d of the archive is not one that this store received", row.ID).
				WithHint("restore it in the project that wrote it; `ebb archive cat` reads it anywhere")
		case e.store.WasPurged(row.ID):
			result.Purged++
		case stored != nil && (stored.Dropped == 0 || !row.ContentDropped.IsZero()):
			result.Present++
		default:
			r := e.revive(row)
			if err := e.placeVersion(r, stored, claimed); err != nil {
				return err
			}
			revivals, ids = append(revivals, r), append(ids, row.ID)
		}
	}
	if len(revivals) == 0 {
		return nil
	}
	err = e.log.Commit(func(tx eventlog.Tx) error {
		for _, r := range revivals {
			slot, pair, err := tx.NewSlot()
			if err != nil {
				return err
			}
			content := &pair[keys.Content]
			if r.Slot, r.Row = slot, tx.Seal(&pair[keys.Row], r.ID, event.Marshal(&r.secret)); r.Dropped == 0 {
				r.Fields, r.Parts = tx.Seal(content, r.ID, encodeFields(&r.fields)), tx.Seal(content, r.ID, event.Pack(r.outputs.parts))
				r.Error = r.outputs.seal(tx, content, r.ID)
			}
			r.Deliveries = r.outputs.deliveries
			tx.Add(&event.Restored{Message: r.Message})
		}
		tx.Audit(about(done, audit.RangesOf(ids...)))
		return nil
	})
	if err == nil {
		result.IDs = append(result.IDs, ids...)
	}
	return err
}

// placeVersion keeps a restored record from standing in for a newer one, or beside it.
func (e *Engine) placeVersion(r *revival, stored *projections.Row, claimed map[keys.Tag]bool) error {
	if stored != nil {
		r.Version, r.Superseded, r.Pins = stored.Version+1, stored.Superseded, stored.Pins
		r.secret.Hold = stored.Hold
	}
	if r.secret.Key == "" || r.Superseded != 0 {
		return nil
	}
	key := e.store.Tags.Key(r.Channel, r.secret.Key)
	current, err := e.store.Current(key)
	if claimed[key] || current != nil && current.ID != r.ID {
		r.Superseded = r.Restored
	}
	claimed[key] = true
	return err
}

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// revive turns a line of an archive back into a message, with its fields read by today's definitions.
func (e *Engine) revive(row *archive.Row) *revival {
	now := e.Now().UnixMilli()
	today, _ := e.subject(row)
	r := &revival{secret: today.secret, fields: today.fields, outputs: generation{parts: [][]byte{row.Body}, failure: failure{text: row.Error}}}
	r.Message = event.Message{
		ID: row.ID, Channel: row.Channel, Format: event.ParseFormat(row.Format), Received: millis(row.Received), Active: now, Restored: now, Size: row.Size,
		Replays: row.Generation - 1, Unparsed: row.Unparsed, DuplicateOf: row.DuplicateOf, Superseded: millis(row.Superseded), Dropped: millis(row.ContentDropped),
	}
	r.secret.Hash, _ = hex.DecodeString(row.Hash) // written by this program, under the archive's HMAC
	if r.fields.Meta = row.Meta; row.Key == "" {
		r.secret.Key = ""
	}
	if r.secret.Clock == nil && row.Body == nil && !row.Clock.IsZero() {
		r.secret.Clock = new(row.Clock.UnixMilli())
	}

	latest := map[string]int{}
	for _, d := range row.Deliveries {
		latest[d.Destination] = max(latest[d.Destination], d.Generation)
	}
	for _, d := range row.Deliveries {
		status, _ := event.ParseStatus(d.Status)
		delivery := event.Delivery{
			Destination: d.Destination, N: d.N, Replays: d.Generation - 1, Status: status, Attempts: d.Attempts, LastAttempt: millis(d.LastAttempt), Part: event.NoPart,
			Replaced: d.Generation < latest[d.Destination] || d.Generation < row.Generation && status.String() != row.Status && status != event.Delivered,
		}
		if d.Body != nil {
			delivery.Part = r.outputs.part(d.Body)
		}
		r.outputs.deliveries, r.outputs.errors = append(r.outputs.deliveries, delivery), append(r.outputs.errors, d.Error)
	}
	for i := 0; len(row.Deliveries) == 0 && i < len(row.Outputs); i++ {
		r.Outputs = append(r.Outputs, r.outputs.part(row.Outputs[i]))
	}
	// The outcome is whatever makes the status come out as it was.
	if r.Deliveries = r.outputs.deliveries; r.Status().String() != row.Status {
		r.Outcome, _ = event.ParseStatus(row.Status)
		for i := range r.Deliveries {
			r.Deliveries[i].Replaced = r.Deliveries[i].Replaced || r.Outcome == event.Filtered || r.Outcome == event.Stored
		}
	}
	return r
}
