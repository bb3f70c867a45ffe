package projections

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog"
	"ebb/eventlog/audit"
)

const (
	// entrySpan is the entries that share a summary of their times.
	entrySpan = 256
	// idSpan is the message ids that share a term, for entries that name many.
	idSpan = 1024
)

// entry is an audit entry on its way to the file.
type entry struct {
	audit.Entry
	line []byte
}

// applyEntry takes in an entry, unless it came from AUDIT already. The caller holds mu.
func (s *Store) applyEntry(line []byte) error {
	head := s.cursor.Audit
	if id := audit.LineID(line); id != 0 && id <= head.ID {
		return nil
	}
	e, err := audit.Parse(line)
	if err != nil {
		return &eventlog.DamageError{Path: "the audit log", Cause: fmt.Sprintf("the entry after %d cannot be read", head.ID)}
	}
	s.open.entries = append(s.open.entries, entry{e, line})
	s.cursor.Audit = e.Head()
	return nil
}

func term(kind byte, value string) []byte { return append(append([]byte{kind}, value...), 0) }

func numberTerm(kind byte, n uint64) []byte { return binary.BigEndian.AppendUint64([]byte{kind}, n) }

// terms is what an entry can be found by.
func terms(e *audit.Entry) [][]byte {
	all := [][]byte{term('a', string(e.Action)), term('u', e.Actor)}
	if e.Channel != "" {
		all = append(all, term('c', e.Channel))
	}
	if e.Message != 0 {
		all = append(all, numberTerm('m', e.Message))
	}
	for _, tag := range e.Detail.Tags() {
		all = append(all, term('t', tag))
	}
	ids, _ := e.Detail.IDs() // written by this program
	next := uint64(0)
	for _, r := range ids {
		for n := max(next, r.First/idSpan); n <= r.Last/idSpan; n++ {
			all = append(all, numberTerm('r', n))
			next = n + 1
		}
	}
	return all
}

func (e *edits) addTerms(entry *audit.Entry, sign int) {
	for _, t := range terms(entry) {
		e.add(binary.BigEndian.AppendUint64(append(e.arena, t...), entry.ID), sign)
	}
}

func writeEntries(tx *bolt.Tx, entries []entry) error {
	spans := map[uint64]*span{}
	lines := tx.Bucket(entryBucket)
	lines.FillPercent = 1
	var index edits
	for i := range entries {
		e := &entries[i]
		if err := lines.Put(idKey(e.ID), binary.BigEndian.AppendUint32(slices.Clip(e.line), checksum(e.ID, e.line))); err != nil {
			return err
		}
		index.addTerms(&e.Entry, 1)
		tally(spans, e.ID/entrySpan, e.At.UnixMilli(), 1)
	}
	for n, s := range spans {
		if err := s.merge(tx.Bucket(entrySpanBucket), idKey(n)); err != nil {
			return err
		}
	}
	return index.write(tx.Bucket(entryTermBucket), 0.9)
}

func storedLine(id uint64, v []byte) ([]byte, error) {
	end := len(v) - 4
	if end < 0 || binary.BigEndian.Uint32(v[end:]) != checksum(id, v[:end]) {
		return nil, errDamaged
	}
	return v[:end], nil
}

func storedEntry(id uint64, v []byte) (audit.Entry, error) {
	line, err := storedLine(id, v)
	if err != nil {
		return audit.Entry{}, err
	}
	return audit.Parse(line)
}

func pruneEntries(tx *bolt.Tx, through uint64) error {
	lines := tx.Bucket(entryBucket)
	var gone []audit.Entry
	for k, v := range walk(lines.Cursor(), nil, idKey(through+1), true) {
		e, err := storedEntry(binary.BigEndian.Uint64(k), v)
		if err != nil {
			return err
		}
		gone = append(gone, e)
	}
	var index edits
	for i, e := range gone {
		index.addTerms(&gone[i], -1)
		at := e.At.UnixMilli()
		err := span{-1, at, at}.merge(tx.Bucket(entrySpanBucket), idKey(e.ID/entrySpan))
		if err := errors.Join(err, lines.Delete(idKey(e.ID))); err != nil {
			return err
		}
	}
	return index.write(tx.Bucket(entryTermBucket), 0.9)
}

// AuditLines returns up to limit flushed entries after an id, oldest first, as they were signed.
func (s *Store) AuditLines(after uint64, limit int) (lines [][]byte, err error) {
	err = s.view(func(tx *bolt.Tx) error {
		lines = nil
		for k, v := range walk(tx.Bucket(entryBucket).Cursor(), idKey(after+1), idKey(math.MaxUint64), true) {
			line, err := storedLine(binary.BigEndian.Uint64(k), v)
			lines = append(lines, bytes.Clone(line))
			if err != nil || len(lines) == limit {
				return err
			}
		}
		return nil
	})
	return lines, err
}
