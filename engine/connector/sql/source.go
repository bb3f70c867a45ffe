package sql

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/vmihailenco/msgpack/v5"

	"ebb/engine/connection/database"
	"ebb/engine/connector"
	"ebb/eventlog/wait"
)

// A page of rows is read, and then stored in one commit.
const (
	pageRows  = 2000
	pageBytes = 8 << 20
)

// cursorName is the one cursor that a channel's source has.
const cursorName = "sql"

// Source polls a query.
type Source struct {
	settings SourceSettings
	options  connector.SourceOptions
	db       *database.DB
	close    func() error
	// unstored is the position of a dry run.
	unstored *position
}

// position is what a source commits with each batch.
type position struct {
	// Basis is the settings that give the rest its meaning. Under others, the source starts again.
	Basis string `msgpack:"b"`
	// Top is the cursor of the last row stored. Floor is what :cursor stands for: Top if no more rows can share
	// that value, and otherwise the value before it.
	Floor database.Value `msgpack:"f"`
	Top   database.Value `msgpack:"t"`
	// Seen has a fingerprint of each stored row that the query can still give.
	Seen    []uint64 `msgpack:"s,omitempty"`
	History history  `msgpack:"h"`
}

// Open connects to nothing yet, so that a database which is down does not stop the engine from starting.
func (s SourceSettings) Open(o connector.SourceOptions) (connector.Source, error) {
	db, err := s.Database.Open()
	if err != nil {
		return nil, err
	}
	return &Source{settings: s, options: o, db: db, close: sync.OnceValue(db.Close)}, nil
}

// Run polls until ctx ends. What one poll could not do, the next tries again.
func (s *Source) Run(ctx context.Context) error {
	var failure string
	for {
		err := s.Drain(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err == nil {
			failure = ""
		} else if err.Error() != failure {
			failure = err.Error()
			s.options.Log.Error("source rows are left in place", "cause", err)
		}
		if !wait.Sleep(ctx, s.settings.Every) {
			return nil
		}
	}
}

// Drain takes the rows that are there now.
func (s *Source) Drain(ctx context.Context) error {
	poll := s.followCursor
	if s.settings.Cursor == "" {
		poll = s.readAndMark
	}
	at, err := s.load()
	if err == nil {
		err = poll(ctx, at)
	}
	// The engine has its own alarms for a store that takes nothing.
	_, inStore := errors.AsType[storeError](err)
	if err == nil {
		s.options.Alarm(connector.AlarmUnreadable, "")
	} else if !inStore && ctx.Err() == nil {
		s.options.Alarm(connector.AlarmUnreadable, err.Error())
	}
	return err
}

// Close ends the source's use of its pool.
func (s *Source) Close() error { return s.close() }

type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

func (s *Source) load() (at position, err error) {
	if s.unstored != nil {
		return *s.unstored, nil
	}
	stored, err := s.options.Receiver.Cursor(cursorName)
	if err == nil && stored.Value != nil {
		err = msgpack.Unmarshal(stored.Value, &at)
	}
	if err != nil {
		return at, fmt.Errorf("the stored cursor cannot be read: %w", err)
	}
	basis := strings.ToLower(s.settings.Cursor) + "\n" + s.settings.From.Text
	if at.Basis != basis {
		at = position{Basis: basis, Floor: s.settings.From}
	}
	return at, nil
}

// store commits messages together with the position after them.
func (s *Source) store(ctx context.Context, messages [][]byte, at position) error {
	batch := connector.Batch{Messages: messages, Sources: []string{s.settings.Database.Name}}
	if !s.options.DryRun {
		value, err := msgpack.Marshal(&at)
		if err != nil {
			return err
		}
		batch.Cursors = []connector.Cursor{{Name: cursorName, Value: value}}
	}
	work, cancel := connector.Linger(ctx)
	defer cancel()
	if _, err := s.options.Receiver.Receive(work, batch); err != nil {
		return storeError{err}
	}
	if s.options.DryRun {
		s.unstored = &at
	}
	return nil
}

// encode makes a message of each row, up to the first that is too large. That one stops the source, since to pass
// it would lose it.
func (s *Source) encode(result database.Result) ([][]byte, error) {
	encoder, err := database.NewEncoder(result.Columns)
	if err != nil {
		return nil, err
	}
	messages := make([][]byte, 0, len(result.Rows))
	for _, row := range result.Rows {
		message := encoder.Message(row)
		if int64(len(message)) <= s.options.MaxMessage {
			messages = append(messages, message)
		} else if len(messages) == 0 {
			return nil, fmt.Errorf("the next row is %d bytes, which is over limits.maxMessage: "+
				"raise that, or leave the row out of the query", len(message))
		} else {
			break
		}
	}
	return messages, nil
}

// fingerprinter tells rows apart by some of their columns, or with none by all.
type fingerprinter struct {
	places []int
	buffer []byte
}

func (f *fingerprinter) of(row database.Row) uint64 {
	if f.places != nil {
		row = row.Pick(f.places)
	}
	f.buffer = row.AppendKey(f.buffer[:0])
	sum := sha256.Sum256(f.buffer)
	return binary.BigEndian.Uint64(sum[:])
}

// tally counts fingerprints, since a table may hold the same row twice.
type tally map[uint64]int

func newTally(fingerprints []uint64) tally {
	t := make(tally, len(fingerprints))
	for _, f := range fingerprints {
		t[f]++
	}
	return t
}

// take reports whether the tally had the fingerprint, and counts it off.
func (t tally) take(fingerprint uint64) bool {
	if t[fingerprint] == 0 {
		return false
	}
	t[fingerprint]--
	return true
}

// placesOf finds the columns that a setting names. Case counts only if it has to, as in SQL.
func placesOf(setting string, names, columns []string) (places []int, err error) {
	for _, name := range names {
		place := slices.Index(columns, name)
		if place < 0 {
			place = slices.IndexFunc(columns, func(column string) bool { return strings.EqualFold(column, name) })
		}
		if place < 0 {
			return nil, fmt.Errorf("`%s` names %q, which is not among the query's columns (%s)",
				setting, name, strings.Join(columns, ", "))
		}
		places = append(places, place)
	}
	return places, nil
}
