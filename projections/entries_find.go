package projections

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strings"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog/audit"
)

// EntryFilter picks audit entries. All that is set must match.
type EntryFilter struct {
	Action, Actor, Channel string
	// Message also finds the entries that name it among many.
	Message uint64
	// AnyMessage finds the entries that name one of these among many.
	AnyMessage []uint64
	// Tags are keyed tags, as entries write them. Of several joined by "|", any one will do.
	Tags         []string
	Since, Until int64
	Before       uint64
}

// seeker returns the highest id, at or below one, that can match some condition; or 0.
type seeker func(atMost uint64) uint64

func anyOf(choices ...seeker) seeker {
	return func(atMost uint64) (id uint64) {
		for _, seek := range choices {
			id = max(id, seek(atMost))
		}
		return id
	}
}

func (f *EntryFilter) seekers(tx *bolt.Tx) []seeker {
	below := func(bucket, prefix []byte) seeker {
		c := tx.Bucket(bucket).Cursor()
		return func(atMost uint64) uint64 {
			k, _ := seekBelow(c, binary.BigEndian.AppendUint64(slices.Clip(prefix), atMost+1))
			if len(k) == len(prefix)+8 && bytes.HasPrefix(k, prefix) {
				return binary.BigEndian.Uint64(k[len(prefix):])
			}
			return 0
		}
	}
	all := []seeker{below(entryBucket, nil)}
	for kind, value := range map[byte]string{'a': f.Action, 'u': f.Actor, 'c': f.Channel} {
		if value != "" {
			all = append(all, below(entryTermBucket, term(kind, value)))
		}
	}
	for _, tag := range f.Tags {
		var choices []seeker
		for choice := range strings.SplitSeq(tag, "|") {
			choices = append(choices, below(entryTermBucket, term('t', choice)))
		}
		all = append(all, anyOf(choices...))
	}
	if len(f.AnyMessage) > 0 {
		spans := map[uint64]seeker{}
		for _, id := range f.AnyMessage {
			spans[id/idSpan] = below(entryTermBucket, numberTerm('r', id/idSpan))
		}
		all = append(all, anyOf(slices.Collect(maps.Values(spans))...))
	}
	if f.Message != 0 {
		alone := below(entryTermBucket, numberTerm('m', f.Message))
		among := below(entryTermBucket, numberTerm('r', f.Message/idSpan))
		all = append(all, anyOf(alone, among))
	}
	if times := (Filter{Since: f.Since, Until: f.Until}); f.Since != 0 || f.Until != 0 {
		c := tx.Bucket(entrySpanBucket).Cursor()
		all = append(all, func(atMost uint64) uint64 {
			for k, v := range walk(c, nil, idKey(atMost/entrySpan+1), false) {
				if s := decodeSpan(v); times.during(s.first, s.last) {
					return min(atMost, (binary.BigEndian.Uint64(k)+1)*entrySpan-1)
				}
			}
			return 0
		})
	}
	return all
}

// Entries returns up to limit flushed entries that match, newest first. Each
// condition's index skips ahead to where the others may agree.
func (s *Store) Entries(f EntryFilter, limit int) (entries []audit.Entry, err error) {
	times := Filter{Since: f.Since, Until: f.Until}
	err = s.view(func(tx *bolt.Tx) error {
		entries = nil
		seekers, lines := f.seekers(tx), tx.Bucket(entryBucket)
		for id := min(f.Before-1, math.MaxUint64-1); id != 0 && len(entries) < limit; {
			agreed := id
			for _, seek := range seekers {
				id = seek(id)
			}
			if id != agreed {
				continue
			}
			e, err := storedEntry(id, lines.Get(idKey(id)))
			if err != nil {
				return err
			}
			if at := e.At.UnixMilli(); times.during(at, at) && names(&e, f.Message) && namesAny(&e, f.AnyMessage) {
				entries = append(entries, e)
			}
			id--
		}
		return nil
	})
	return entries, err
}

func namesAny(e *audit.Entry, messages []uint64) bool {
	if len(messages) == 0 {
		return true
	}
	ids, _ := e.Detail.IDs() // written by this program
	return slices.ContainsFunc(messages, ids.Contains)
}

func names(e *audit.Entry, message uint64) bool {
	if message == 0 || e.Message == message {
		return true
	}
	ids, _ := e.Detail.IDs() // written by this program
	return ids.Contains(message)
}

// EntriesKept is Entries for those that outlived the audit period.
func (s *Store) EntriesKept(f EntryFilter, limit int) (entries []audit.Entry, err error) {
	kept, err := s.KeptEntries()
	for _, k := range slices.Backward(kept) {
		e, err := audit.Parse(k.Line)
		if err != nil {
			return nil, err
		}
		if len(entries) < limit && f.matches(&e) {
			entries = append(entries, e)
		}
	}
	return entries, err
}

func (f *EntryFilter) matches(e *audit.Entry) bool {
	lacks := func(choice string) bool {
		onEntry := func(tag string) bool { return slices.Contains(e.Detail.Tags(), tag) }
		return !slices.ContainsFunc(strings.Split(choice, "|"), onEntry)
	}
	times := Filter{Since: f.Since, Until: f.Until}
	at := e.At.UnixMilli()
	allows := func(wanted, value string) bool { return wanted == "" || wanted == value }
	named := allows(f.Action, string(e.Action)) && allows(f.Actor, e.Actor) && allows(f.Channel, e.Channel)
	inRange := times.during(at, at) && (f.Before == 0 || e.ID < f.Before)
	return named && inRange && names(e, f.Message) && !slices.ContainsFunc(f.Tags, lacks)
}
