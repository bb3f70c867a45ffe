package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/channel"
	"ebb/engine/fault"
	"ebb/engine/maintain"
	"ebb/engine/project"
	"ebb/engine/search"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

func (s *specimen) salvage() maintain.SalvageResult {
	s.Helper()
	s.close()
	result, err := Salvage(s.Context(), s.dir, s.options())
	s.must(err)
	return result
}

// commitOf returns a place in the first block that is inside the commit of an audit entry.
func (s *specimen) commitOf(action audit.Action) int {
	s.close()
	return bytes.LastIndex(s.read(firstEventBlock), fmt.Appendf(nil, `"action":%q`, action))
}

func (s *specimen) keyIsGone(id uint64) bool {
	_, err := s.open().log.Keys.Get(id, keys.Content)
	return errors.Is(err, keys.ErrGone)
}

func TestSalvageSavesAllThatIsWhole(t *testing.T) {
	t.Parallel()
	base := newSpecimen(t).fill()
	want := base.messages()
	inFifth, inLast, inHold := base.sealedAt(5), base.sealedAt(9), base.commitOf(audit.Hold)
	flip := func(file string, at int) func(*specimen) { return func(s *specimen) { s.edit(file, flipAt(at)) } }
	cutLast := func(s *specimen) { s.edit(firstEventBlock, func(b []byte) []byte { return b[:inLast] }) }

	for name, test := range map[string]struct {
		damage func(*specimen)
		blind  bool // the projections are gone too
		lost   []uint64
		says   string
		doubts bool
	}{
		"a bit in one of a commit's two messages": {flip(firstEventBlock, inFifth), false, []uint64{5}, "messages 5 are lost", true},
		"the same, with no projections":           {flip(firstEventBlock, inFifth), true, []uint64{5, 6}, "messages 5-6 are lost", true},
		"a bit in a hold":                         {flip(firstEventBlock, inHold), false, nil, "records-lost", true},
		"a bit in a length":                       {flip(firstEventBlock, 1), false, nil, "", false},
		"a bit in AUDIT":                          {flip(firstAuditBlock, 200), false, nil, "", false},
		"no AUDIT":                                {func(s *specimen) { s.remove(firstAuditBlock) }, true, nil, "", false},
		"a stream's meta":                         {flip(eventsFolder+"/meta.inf", 20), false, nil, "", false},
		"a cut block":                             {cutLast, false, []uint64{9}, "messages 9 are lost", true},
		"a cut block, with no projections":        {cutLast, true, []uint64{9}, "from id 9 on", true},
	} {
		t.Run(name, func(t *testing.T) {
			s := base.twin(t, true)
			if test.damage(s); test.blind {
				s.remove(projectionsFile)
			}
			damaged := s.read(firstEventBlock)
			result := s.salvage()
			if says := problemLines(result.Problems); !strings.Contains(says, test.says) || test.says == "" && says != "" || result.Messages != len(want)-len(test.lost) {
				t.Errorf("%d messages, and:\n%s", result.Messages, says)
			}
			if !bytes.Equal(s.read(result.SetAside+strings.TrimPrefix(firstEventBlock, ".ebb/data/log")), damaged) {
				t.Error("what was set aside is not the damaged block")
			}
			s.wantSound()
			s.wantMessages(want, test.lost...)
			for _, id := range test.lost {
				if !s.keyIsGone(id) {
					t.Errorf("the key of message %d still opens the old log", id)
				}
			}
			state := s.e.store.State()
			if len(state.Holds) != 1 || state.Suspension.Remaining > 0 != test.doubts || s.lastEntry(audit.Salvage).Outcome != audit.OK {
				t.Errorf("holds %v, doubt %v", state.Holds, state.Suspension)
			}
			if id := s.send("kept", specimenMessage("east", "M10", 0))[0]; id <= 9 {
				t.Errorf("id %d is given twice", id)
			}
			s.wantSound()
		})
	}
}

func TestSalvageBringsBackNothingThatWasDeleted(t *testing.T) {
	t.Parallel()
	base := newSpecimen(t).fill()
	base.purge(search.Selector{Tenant: "west"})
	want := base.messages()
	base.edit(firstEventBlock, flipAt(base.commitOf(audit.RetentionDelete)))
	for _, blind := range []bool{false, true} {
		s := base.twin(t, true)
		if blind {
			s.remove(projectionsFile)
		}
		s.salvage()
		s.wantSound()
		s.wantMessages(want)
		// Without the projections, nothing says that the lost commit did not deliver message 9.
		if got := s.lastEntry(audit.Salvage).Detail["deletedAgain"].Text(); got != "6" || s.e.store.State().Switched["adt"] == channel.Paused != blind {
			t.Errorf("deleted again: %q; channels: %v", got, s.e.store.State().Switched)
		}
	}
}

func TestALostArchivedEventIsNoFaultOnceASalvageHasReportedIt(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t).fill()
	s.sweepAfter(3)
	s.edit(firstEventBlock, flipAt(s.commitOf(audit.Archive)))
	if result := s.salvage(); result.Lost != 1 || result.Messages != 6 {
		t.Errorf("%+v", result)
	}
	s.wantSound()
}

func TestSalvageOfAMissingBlockKeepsTheQueueInOrder(t *testing.T) {
	t.Parallel()
	base := newSpecimen(t)
	for i := range 7 {
		// The third is a commit of two records, in two blocks.
		base.send("adt", specimenMessage("north", fmt.Sprint("M", i), []int{2 << 20, 2 << 20, 4 << 20, 2 << 20, 2 << 20, 2 << 20, 9}[i]))
	}
	want := base.messages()
	base.close()
	for _, block := range []string{"1.blk", "2.blk"} {
		s := base.twin(t, true)
		s.remove(eventsFolder + "/msgs/" + block)
		if faults := s.faults(); !strings.Contains(faults, "missing") {
			t.Errorf("the check found:\n%s", faults)
		}
		s.salvage()
		s.wantSound()
		ids, err := s.lastEntry(audit.Salvage).Detail.IDs()
		lost := slices.Collect(ids.All())
		if s.must(err); len(lost) == 0 || len(lost) > 4 {
			t.Fatalf("without %s, lost %v", block, lost)
		}
		s.wantMessages(want, lost...)
		s.send("adt", specimenMessage("north", "M8", 0))
		s.must(s.e.store.Flushed())
		places, err := s.e.store.Queue("adt", "file", projections.Place{}, 10)
		if s.must(err); len(places) != 8-len(lost) || !slices.IsSortedFunc(places, func(a, b projections.Place) int { return int(a.ID) - int(b.ID) }) {
			t.Errorf("the queue is %v", places)
		}
	}
}

func TestSalvageLeavesAloneWhatItCannotOrNeedNotMend(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t).fill()
	if before, result := s.fingerprint(), s.salvage(); result.SetAside != "" || result.Messages != 9 || s.fingerprint() != before {
		t.Errorf("of a sound store: %+v", result)
	}
	s.remove(".ebb/data/log")
	before := s.fingerprint()
	if _, err := Salvage(t.Context(), s.dir, s.options()); err == nil || fault.From(err).Code != "nothing-whole" || s.fingerprint() != before {
		t.Errorf("with no log: %v", err)
	}
}

func TestASalvageThatIsCutShortIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	base := newSpecimen(t).fill()
	want := base.messages()
	base.edit(firstEventBlock, flipAt(base.sealedAt(5)))
	for moves := range 3 {
		s := base.twin(t, true)
		p, err := project.Load(s.dir)
		s.must(err)
		log, _, err := eventlog.Inspect(p.LogOptions(slog.New(slog.DiscardHandler), time.Now))
		s.must(err)
		_, err = projections.Salvage(t.Context(), log, p.DataDir, func(*projections.Salvaged, *event.Checkpoint) audit.Entry {
			return auditlog.Entry(access.System(), audit.Salvage, "", nil)
		})
		s.must(errors.Join(err, log.Close(), os.Mkdir(s.path(".ebb/data/damaged"), 0o700)))
		for _, move := range [][2]string{{"log", "damaged/log-1"}, {"salvage.ready/log", "log"}}[:moves] {
			s.must(os.Rename(s.path(".ebb/data/"+move[0]), s.path(".ebb/data/"+move[1])))
		}
		if _, err := Open(context.Background(), s.dir, s.options()); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("Open after %d moves: %v", moves, err)
		}
		s.salvage()
		s.wantSound()
		s.wantMessages(want, 5)
	}
}

// The flips fall on headers, lengths, checkpoints and carried rows as well as on bodies.
func TestSalvageMendsAFlipAnywhereInACompactedLog(t *testing.T) {
	t.Parallel()
	base := newSpecimen(t).fill().compacted()
	want := base.messages()
	base.close()
	blocks, err := filepath.Glob(base.path(eventsFolder + "/msgs/*.blk"))
	base.must(err)
	block := eventsFolder + "/msgs/" + filepath.Base(blocks[len(blocks)-1])
	random := rand.New(rand.NewPCG(1, 2))
	for range 6 {
		s, at := base.twin(t, true), -1-random.IntN(6000)
		s.edit(block, flipAt(at))
		s.salvage()
		s.wantSound()
		ids, err := s.lastEntry(audit.Salvage).Detail.IDs()
		if s.must(err); ids.Count() > 1 || len(s.e.store.State().Holds) != 1 || !s.e.store.WasPurged(10) {
			t.Errorf("a flip at %d lost messages %s, or a hold or a purge", at, ids)
		}
		s.wantMessages(want, slices.Collect(ids.All())...)
		s.close()
	}
}
