package projections

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"

	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// ErrNothingWhole means that a salvage has nothing to start from.
var ErrNothingWhole = errors.New("not one commit of the log is whole")

// Salvaged is what became of a damaged log.
type Salvaged struct {
	Commits, Messages int
	// Records and Entries are those that are lost.
	Records, Entries audit.Ranges
	// Messages that are lost; that are back at an earlier state; whose deletion
	// was lost and is made again; and that are kept though a key is missing.
	Lost, Reverted, Deleted, Keyless audit.Ranges
	// Blind is set when nothing is known of what some lost commit held. Then
	// ids from Unknown on, if any were given, are lost too.
	Blind   bool
	Unknown uint64
	// EndedHolds had lost their keys, which a release destroys.
	EndedHolds audit.Ranges
	// Pending is the channels that have deliveries to make.
	Pending []string
}

// salvager brings the new log's state up to the best that is known.
type salvager struct {
	Salvaged
	next *eventlog.Salvage
	// fresh is a replay of the new log. best is the old file, brought up to the
	// end of the new log, since it read the commits that are lost; or else fresh.
	fresh, best *scratch
	live        keySet
	pending     map[string]bool

	blobs  []byte
	events []event.Event
}

// Salvage makes a new log from a damaged one that eventlog.Inspect opened, for
// log.FinishSalvage to put in its place. Until then it has changed nothing.
// conclude may change the state that the log ends in, and returns its last entry.
func Salvage(
	ctx context.Context, log *eventlog.Log, dir string, conclude func(*Salvaged, *event.Checkpoint) audit.Entry,
) (Salvaged, error) {
	old, err := copyOfFile(log, filepath.Join(dir, FileName))
	defer old.close()
	var read uint64
	if err == nil {
		read, err = old.cursor.Position.Seq, old.readable()
	}
	s := &salvager{live: keySet{}, pending: map[string]bool{}}
	if err == nil {
		s.best = old
	} else if !errors.Is(err, errDamaged) && !isAbsent(err) {
		return Salvaged{}, err
	}
	if s.next, err = log.Salvage(ctx, read); err != nil {
		return Salvaged{}, err
	}
	defer s.next.Close()
	if s.fresh, err = newScratch(s.next.Log, nil); err != nil {
		return Salvaged{}, err
	}
	defer s.fresh.close()
	if err := s.replay(ctx); err != nil {
		return Salvaged{}, err
	}
	if s.Commits == 0 {
		// Going on would destroy every key, when the log may only be mislaid.
		return Salvaged{}, ErrNothingWhole
	}
	if err := s.repairRows(ctx); err != nil {
		return Salvaged{}, err
	}
	err = s.decide(conclude)
	return s.Salvaged, err
}

func (s *salvager) replay(ctx context.Context) error {
	var read uint64
	if s.best != nil {
		read = s.best.cursor.Position.Seq
	}
	_, err := s.next.Log.Replay(event.Position{}, func(c *event.Commit) error {
		s.Commits++
		if s.best != nil && c.End.Seq > read {
			// Applying a commit changes its events, so each gets its own.
			twin, err := event.Decode(c.Payload)
			if err != nil {
				return err
			}
			twin.Seq, twin.End = c.Seq, c.End
			if s.best.take(twin) != nil {
				s.best = nil
			}
		}
		return errors.Join(ctx.Err(), s.fresh.take(c))
	})
	if s.best == nil || s.best.flush() != nil {
		s.best, read = s.fresh, 0
	}
	first, _, boundsErr := s.next.Log.Bounds()
	if floor := max(s.best.state.Floor, s.fresh.state.Floor, 1); first > floor {
		s.Records = audit.Ranges{{First: floor, Last: first - 1}}
	}
	s.Records = s.Records.Union(s.next.Lost)
	s.Blind = len(s.Records) > 0 && s.Records[len(s.Records)-1].Last > read
	return errors.Join(err, boundsErr, s.fresh.flush())
}

// decide writes AUDIT and the last commit, and names the keys to destroy.
func (s *salvager) decide(conclude func(*Salvaged, *event.Checkpoint) audit.Entry) error {
	state := s.repairState()
	destroy, err := s.leftovers(&state)
	if err != nil {
		return err
	}
	if state.Lists, err = s.best.flushedLists(); err != nil {
		return err
	}
	head, lost, err := s.next.CopyEntries(state.AuditPruned, func(after uint64) (first []byte) {
		for _, from := range []*scratch{s.best, s.fresh} {
			lines, _ := from.AuditLines(after, 1)
			if len(lines) > 0 && (first == nil || audit.LineID(lines[0]) < audit.LineID(first)) {
				first = lines[0]
			}
		}
		return first
	})
	if err != nil {
		return err
	}
	for name, through := range state.Cursors {
		state.Cursors[name] = min(through, head.ID)
	}
	first, _, err := s.next.Log.Bounds()
	if err != nil {
		return err
	}
	state.Floor = max(state.Floor, first)
	s.Entries = lost
	s.Pending = slices.Sorted(maps.Keys(s.pending))
	line, _ := audit.Seal(conclude(&s.Salvaged, &state), head, s.next.Log.Root.Signing)
	s.events = append(s.events, &state, &event.Audited{Line: line})
	if err := s.commit(); err != nil {
		return err
	}
	return s.next.Decide(destroy, FileName, FileName+".partial")
}

// repairState returns the best state, without the holds and purges that have ended.
func (s *salvager) repairState() event.Checkpoint {
	state := s.best.State()
	// A release that the old file saw has destroyed the key, or was about to.
	ended := func(sealed event.Sealed) bool { return s.Blind && s.gone(sealed.Slot, keys.Row) }
	for _, id := range slices.Sorted(maps.Keys(state.Holds)) {
		if ended(state.Holds[id].Selector) {
			s.EndedHolds.Add(id)
			delete(state.Holds, id)
		}
	}
	maps.DeleteFunc(state.Purges, func(_ uint64, p event.PurgeBegan) bool { return ended(p.Selector) })
	maps.DeleteFunc(state.Notes, func(_ string, note event.Sealed) bool { return s.gone(note.Slot, keys.Row) })
	s.live.addSelectors(&state)
	return state
}

func (s *salvager) gone(slot uint64, kind keys.Kind) bool {
	_, err := s.next.Log.Keys.Get(slot, kind)
	return errors.Is(err, keys.ErrGone)
}

// leftovers returns every key that nothing in the new log needs, so that the old
// log opens nothing else. It moves the next ids past any that may have been given.
func (s *salvager) leftovers(state *event.Checkpoint) (destroy []keys.Erasure, err error) {
	pendingErasure := keySet{}
	if err := errors.Join(s.best.addPendingErasures(pendingErasure), s.fresh.addPendingErasures(pendingErasure)); err != nil {
		return nil, err
	}
	files, err := s.next.Log.Keys.Files()
	known := state.NextID
	var lost audit.Ranges
	for _, number := range files {
		// A key is made before its id is given, so none was given beyond the last file.
		if end := (number + 1) * keys.SlotsPerFile; s.Blind && end <= keys.FirstExtra {
			state.NextID = max(state.NextID, end)
			s.Unknown = known
		} else if s.Blind && end <= 2*keys.FirstExtra {
			state.NextSlot = max(state.NextSlot, end)
		}
		for key, err := range s.next.Log.Keys.Survey(number) {
			if err != nil || s.live.has(key.Slot, key.Kind) {
				continue // a file that does not open is left as it is
			}
			destroy = append(destroy, keys.Erasure{Slot: key.Slot, Whole: key.Kind == keys.Row})
			ofMessage := key.Kind == keys.Row && key.Slot < known
			if ofMessage && !pendingErasure.has(key.Slot, keys.Row) && !s.Deleted.Contains(key.Slot) {
				lost.Add(key.Slot)
			}
		}
	}
	s.Lost = s.Lost.Union(lost)
	return destroy, err
}

func (s *salvager) commit() error {
	err := s.next.Commit(s.blobs, s.events)
	s.blobs, s.events = s.blobs[:0], nil
	return err
}
