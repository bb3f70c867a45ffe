package deletion

import (
	"context"
	"encoding/json"
	"errors"

	"ebb/engine/hooks"
	"ebb/engine/script"
	"ebb/projections"
)

// hookBytes bounds the bodies in one call of a hook.
const hookBytes = 8 << 20

// beforeDelete returns a channel's hooks that have a beforeDelete.
func (d *Deleter) beforeDelete(channel string) (asking []*hooks.Hook, err error) {
	all, err := d.Hooks.Of(channel)
	for _, h := range all {
		if h.HasBeforeDelete() {
			asking = append(asking, h)
		}
	}
	return asking, err
}

// askHooks returns the rows that every beforeDelete hook let go.
func (d *Deleter) askHooks(ctx context.Context, b Batch, result *Result) (allowed []*projections.Row, err error) {
	asking, err := d.beforeDelete(b.Channel)
	if err != nil || len(asking) == 0 {
		return b.Rows, err
	}
	for rows := b.Rows; len(rows) > 0; {
		n, size := 0, int64(0)
		for ; n < len(rows) && (n == 0 || size+rows[n].Size < hookBytes); n++ {
			size += rows[n].Size
		}
		let, err := d.askAbout(ctx, asking, b, rows[:n], result)
		if err != nil {
			return nil, err
		}
		allowed = append(allowed, let...)
		rows = rows[n:]
	}
	return allowed, nil
}

// askAbout calls the hooks with some rows. If one throws, each half is tried on
// its own, so that one bad record does not keep the others.
func (d *Deleter) askAbout(
	ctx context.Context, asking []*hooks.Hook, b Batch, rows []*projections.Row, result *Result,
) ([]*projections.Row, error) {
	rows, refusal, err := d.callHooks(ctx, asking, b, rows, result)
	if err != nil || refusal == nil {
		return rows, err
	}
	if fault, ok := errors.AsType[*script.Error](refusal); len(rows) == 1 || !ok || fault.Kind != script.Threw {
		d.Logger.Warn("hook-failed", "event", "beforeDelete", "channel", b.Channel, "message", rows[0].ID, "messages",
			len(rows), "error", refusal)
		result.Failed += len(rows)
		return nil, nil
	}
	first, err := d.askAbout(ctx, asking, b, rows[:len(rows)/2], result)
	if err != nil {
		return nil, err
	}
	second, err := d.askAbout(ctx, asking, b, rows[len(rows)/2:], result)
	return append(first, second...), err
}

// hookRecord is what a beforeDelete hook is told of one message.
type hookRecord struct {
	ID         uint64          `json:"id"`
	Channel    string          `json:"channel"`
	Key        string          `json:"key"`
	Tenant     string          `json:"tenant"`
	Reason     string          `json:"reason"`
	Superseded bool            `json:"superseded"`
	Meta       json.RawMessage `json:"meta"`
	Record     json.RawMessage `json:"record"`
	// ContentOnly is set if the row stays. Current is the version that has superseded this one.
	ContentOnly bool            `json:"contentOnly"`
	Current     json.RawMessage `json:"current"`
}

func (d *Deleter) hookRecord(b Batch, row *projections.Row) (hookRecord, error) {
	whole, err := d.Store.Whole(row)
	if err != nil {
		return hookRecord{}, err
	}
	record := hookRecord{
		ID: row.ID, Channel: row.Channel, Key: whole.Key, Tenant: whole.Tenant, Reason: string(b.Reason),
		Superseded: row.Superseded != 0, ContentOnly: b.ContentOnly,
	}
	asJSON := d.Settings.Current().FormatOf(row).AsJSON
	if row.Dropped == 0 {
		record.Meta, record.Record = whole.Meta, asJSON(whole.Body)
	}
	if !record.Superseded {
		return record, nil
	}
	current, err := d.Store.CurrentOf(row.Channel, row.Key, row.Tenant)
	if err != nil || current == nil || current.Dropped != 0 {
		return record, err
	}
	body, err := d.Store.Content(current).Body()
	if err == nil {
		record.Current = asJSON(body)
	}
	return record, projections.UnlessGone(err)
}

// callHooks checks the holds once more, and calls the hooks with the rows that are left.
func (d *Deleter) callHooks(
	ctx context.Context, asking []*hooks.Hook, b Batch, rows []*projections.Row, result *Result,
) (asked []*projections.Row, refusal, err error) {
	d.destroying.Lock()
	defer d.destroying.Unlock()
	if err := d.Store.Applied(); err != nil {
		return nil, nil, err
	}
	if asked, err = d.judge(b, rows, result); err != nil || len(asked) == 0 {
		return nil, nil, err
	}
	records := make([]hookRecord, len(asked))
	for i, row := range asked {
		if records[i], err = d.hookRecord(b, row); err != nil {
			return nil, nil, err
		}
	}
	if err := d.Log.Leading(ctx); err != nil {
		return nil, nil, err
	}
	encoded, err := json.Marshal(records)
	for _, h := range asking {
		if err == nil && refusal == nil {
			refusal = h.BeforeDelete(ctx, encoded)
		}
	}
	return asked, refusal, err
}
