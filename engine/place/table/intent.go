package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"ebb/engine/access"
	"ebb/engine/connection/database"
	"ebb/engine/deletion"
	"ebb/engine/place"
	"ebb/engine/place/table/rows"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Each table has at most one note of each kind, under its name.
const (
	intentNotes = "table-intent/"
	fileNotes   = "table-files/"
)

// The details of a deletion's audit entry.
const (
	keyRows  = place.KeyRows
	keyPurge = place.KeyPurge
)

// intent names the rows that may be gone without an audit entry yet. A key may identify someone, so it is sealed.
type intent struct {
	Where string   `msgpack:"w"`
	Table string   `msgpack:"t"`
	Key   []string `msgpack:"c"`
	Keys  keyList  `msgpack:"k"`
	// Files is empty, or has one for each key.
	Files []owedFile `msgpack:"f,omitempty"`

	Actor   string          `msgpack:"a"`
	Reason  deletion.Reason `msgpack:"r"`
	Purge   int64           `msgpack:"p,omitempty"`
	Archive string          `msgpack:"A,omitempty"`
}

// keyList is encoded as msgpack would encode it by reflection, in a fraction of the time.
type keyList []database.Row

// EncodeMsgpack implements msgpack.CustomEncoder.
func (keys keyList) EncodeMsgpack(e *msgpack.Encoder) error {
	err := e.EncodeArrayLen(len(keys))
	for _, key := range keys {
		err = cmp.Or(err, e.EncodeArrayLen(len(key)))
		for _, v := range key {
			err = cmp.Or(err, e.EncodeMapLen(2), e.EncodeString("k"), e.EncodeUint(uint64(v.Kind)), e.EncodeString("t"), e.EncodeString(v.Text))
		}
	}
	return err
}

func writeNote[T intent | []owedFile](tx eventlog.Tx, name string, value *T) error {
	packed, err := msgpack.Marshal(value)
	if err != nil {
		return err
	}
	return projections.SetNote(tx, name, packed)
}

func readNote[T intent | []owedFile](store *projections.Store, name string) (value T, found bool, err error) {
	packed, err := store.Note(name)
	if packed == nil || err != nil {
		return value, false, err
	}
	return value, true, msgpack.Unmarshal(packed, &value)
}

// endIntent removes a table's intent, and keeps the files that are still to be removed.
func endIntent(tx eventlog.Tx, table string, owed []owedFile) error {
	if len(owed) > 0 {
		if err := writeNote(tx, fileNotes+table, &owed); err != nil {
			return err
		}
	}
	tx.Add(&event.Noted{Name: intentNotes + table})
	return nil
}

// Settle writes the audit entries of the deletions that a stop cut short. The caller is inside Exclusive.
func (t *Tables) Settle(ctx context.Context) error {
	names, failure := t.Store.NoteNames(intentNotes)
	for _, name := range names {
		failure = errors.Join(failure, t.settle(ctx, strings.TrimPrefix(name, intentNotes)))
	}
	return failure
}

// settle looks at a table to see which rows of its intent are gone. One that the application deleted meanwhile is
// counted with them.
func (t *Tables) settle(ctx context.Context, name string) error {
	i, found, err := readNote[intent](t.Store, intentNotes+name)
	if !found || err != nil {
		return err
	}
	owed, err := t.owedFiles(name)
	if err != nil {
		return err
	}
	// With the table out of the settings, all that can be said is that these rows may have gone.
	detail := audit.Detail{"unconfirmed": audit.Int(len(i.Keys))}
	if s := Named(t.Settings.Current().Project, name); s != nil && (s.Database.Target == "" || s.where() == i.Where) {
		absent, err := i.look(ctx, s.Database)
		if err != nil {
			return fmt.Errorf("a deletion that was cut short is still to be settled: %w", err)
		}
		gone := 0
		for n, isGone := range absent {
			if isGone {
				gone++
			}
			if isGone && len(i.Files) > 0 && i.Files[n].Name != "" {
				owed = append(owed, i.Files[n])
			}
		}
		detail = nil
		if gone > 0 {
			detail = audit.Detail{keyRows: audit.Int(gone), "settled": audit.Bool(true)}
		}
	}
	b := deletion.Batch{Caller: access.System(), Reason: i.Reason, Channel: name, Archive: i.Archive}
	b.Caller.Actor = i.Actor
	if i.Purge != 0 {
		b.Detail = audit.Detail{keyPurge: audit.Int(i.Purge)}
	}
	return t.Deleter.ConcludeRows(b, func(tx eventlog.Tx) (audit.Detail, error) { return detail, endIntent(tx, name, owed) })
}

func (i *intent) look(ctx context.Context, db database.Settings) (absent []bool, err error) {
	table, err := rows.Open(ctx, db, rows.Spec{Table: i.Table, Key: i.Key})
	if err != nil {
		return nil, err
	}
	defer table.Close()
	return table.Absent(ctx, i.Keys)
}
