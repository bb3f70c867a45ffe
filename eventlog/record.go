package eventlog

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"ebb/eventlog/backend"
	"ebb/eventlog/crash"
	"ebb/eventlog/event"
)

// A record is
//
//	version (1) | flags (1) | SHA-256 of the record before (32) | part of a payload
//
// A payload is cut into parts of partSize, and counts only once the last has landed.
const (
	recordVersion = 1
	headerSize    = 2 + sha256.Size
	partSize      = backend.PartSize

	firstPart = 1 << 0
	lastPart  = 1 << 1
)

// appendParts writes a payload, which follows room for one header in buf.
func appendParts(write backend.AppendFunc, buf []byte, end *event.Position) error {
	payload := buf[headerSize:]
	for at := 0; at < len(payload); at += partSize {
		stop := min(at+partSize, len(payload))
		record, flags := buf[:headerSize+stop], byte(firstPart)
		if at > 0 {
			crash.At("commit.part")
			record = append(make([]byte, headerSize, headerSize+stop-at), payload[at:stop]...)
			flags = 0
		}
		if stop == len(payload) {
			flags |= lastPart
		}
		record[0], record[1] = recordVersion, flags
		copy(record[2:], end.Hash[:])
		if err := write(backend.Events, backend.EventSubject, end.Seq+1, record); err != nil {
			return err
		}
		*end = event.Position{Seq: end.Seq + 1, Hash: sha256.Sum256(record)}
	}
	return nil
}

// assembler joins records into commits.
type assembler struct {
	first   uint64 // of the commit being joined; 0 between commits
	payload []byte
}

// add returns a commit once its last part is there. It passes over parts whose
// start was compacted away, and commits that a stop cut short.
func (a *assembler) add(at event.Position, record []byte) (*event.Commit, error) {
	switch {
	case len(record) < headerSize:
		return nil, backend.DamagedLog("record %d is too short", at.Seq)
	case record[0] != recordVersion:
		return nil, fmt.Errorf("%w: record version %d", event.ErrNewer, record[0])
	case record[1]&firstPart != 0:
		a.first, a.payload = at.Seq, slices.Clone(record[headerSize:])
	case a.first != 0:
		a.payload = append(a.payload, record[headerSize:]...)
	}
	if a.first == 0 || record[1]&lastPart == 0 {
		return nil, nil
	}
	commit, err := event.Decode(a.payload)
	if err != nil {
		return nil, fmt.Errorf("record %d: %w", at.Seq, err)
	}
	commit.Seq, commit.End = a.first, at
	*a = assembler{}
	return commit, nil
}

// Replay gives each commit after a position, which the log must still hold,
// and checks the chain. It returns where the log ends. The zero position means
// from the first record that is left.
func (l *Log) Replay(after event.Position, each func(*event.Commit) error) (end event.Position, err error) {
	var parts assembler
	err = l.backend.Scan(backend.Events, after.Seq, func(seq uint64, record []byte) error {
		before := end
		at := event.Position{Seq: seq, Hash: sha256.Sum256(record)}
		end = at
		switch {
		case before.Seq == 0 && after.Seq == seq && at == after:
			return nil
		case before.Seq == 0 && after.Seq == seq:
			return backend.DamagedLog("record %d is not the one that the projections read", seq)
		case before.Seq == 0 && after.Seq != 0 && seq > after.Seq:
			return ErrCompacted
		}
		if before.Seq != 0 && seq != before.Seq+1 {
			return backend.DamagedLog("records %d to %d are missing", before.Seq+1, seq-1)
		}
		if err := checkLink(before, record); err != nil {
			return err
		}
		commit, err := parts.add(at, record)
		if commit == nil {
			return err
		}
		return each(commit)
	})
	if errors.Is(err, ErrStop) {
		return end, nil
	}
	if err == nil && end.Seq < after.Seq {
		err = backend.DamagedLog("it ends before record %d, which the projections have read", after.Seq)
	}
	return end, err
}

// Scan gives each durable commit that starts at or after a record.
func (l *Log) Scan(from uint64, each func(*event.Commit) error) error {
	var parts assembler
	landed := l.Landed()
	if from > landed {
		return nil
	}
	err := l.backend.Scan(backend.Events, from, func(seq uint64, record []byte) error {
		commit, err := parts.add(event.Position{Seq: seq}, record)
		if commit != nil {
			err = each(commit)
		}
		if err == nil && seq >= landed {
			return ErrStop
		}
		return err
	})
	return backend.IgnoreStop(err)
}

// Read returns the sealed bytes that a blob points at.
func (l *Log) Read(b event.Blob) ([]byte, error) {
	sealed := make([]byte, b.Len)
	for rest, at := sealed, int(b.Off); len(rest) > 0; {
		n := min(len(rest), partSize-at%partSize)
		if err := l.backend.ReadAt(b.Seq+uint64(at/partSize), rest[:n], headerSize+at%partSize); err != nil {
			return nil, err
		}
		rest, at = rest[n:], at+n
	}
	return sealed, nil
}

// checkLink checks that a record is chained to the one before it, if there is one.
func checkLink(before event.Position, record []byte) error {
	if before.Seq != 0 && len(record) >= headerSize && [sha256.Size]byte(record[2:]) != before.Hash {
		return backend.DamagedLog("record %d is not the one that record %d was chained to", before.Seq, before.Seq+1)
	}
	return nil
}
