package engine

import (
	"os"
	"slices"
	"testing"

	"ebb/engine/access"
	"ebb/engine/deletion"
	"ebb/engine/fault"
	"ebb/engine/place"
	"ebb/engine/search"
)

func TestAChannelThatOnceHadAFieldOrATenantIsUnsearched(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		cut, with string
		selector  search.Selector
	}{
		"tenant": {"tenant: dealer\n", "", east},
		"field":  {"mrn: mrn", "patient: mrn", byField("mrn", "M1")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const file = "channels/notes/channel.yaml"
			s := newSpecimen(t)
			s.replace(file, "id: id,", "id: id, mrn: mrn,")
			whole := s.read(file)
			s.send("notes", `{"id":"n1","dealer":"east","mrn":"M1"}`)
			s.sweepAfter(61)
			s.send("notes", `{"id":"n2","dealer":"east","mrn":"M1"}`)
			s.replace(file, c.cut, c.with)
			s.sweepAfter(0)
			s.replace(file, "id: id,", "id: id, other: other,") // a later edit does not hide it
			result := s.purged(c.selector)
			if result.Complete || answerOf(result, "store").Unsearched != 1 || answerOf(result, "archives").Unsearched != 1 {
				t.Errorf("%+v", result.Places)
			}
			s.close()
			s.write(file, whole)
			if result := s.purged(c.selector); !result.Complete || result.Deleted != 2 {
				t.Errorf("with the setting back: %+v", result.Tally)
			}
		})
	}
}

func TestAMisplacedArchiveKeepsAPurgeOpen(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"kept/M1 (1).age", "kept/a.ndjson.gz.age.bak", "a.ndjson.gz.age", "old/kept/a.ndjson.gz.age"} {
		s := newSpecimen(t)
		content := s.read("archive/" + s.archived())
		s.write("archive/"+name, content)
		s.write("archive/.snapshot/kept/a.ndjson.gz.age", content)
		s.write("archive/kept/a.ndjson.gz.age.sha256", []byte("not an archive"))
		if result := s.purged(east); result.Complete || result.Unsearched != 1 || result.Gaps[0].File != name || s.faults() == "" {
			t.Errorf("%s: %+v", name, result.Tally)
		}
		if s.holdsText("M1 (1)") {
			t.Error("the file's name was stored")
		}
		s.move("archive/"+name, "archive/kept/copy.ndjson.gz.age")
		s.sweepAfter(0)
		if last := s.receipt(s.receipts().Receipts[0].ID); !last.Complete || slices.Contains(s.archivedIDs(), 1) {
			t.Errorf("%s, once it was moved: %+v", name, last.Coverage)
		}
		s.wantSound()
	}
}

func TestAPurgeSearchesAForgottenArchiveThatComesBack(t *testing.T) {
	t.Parallel()
	local := access.Caller{Local: true, Progress: access.NoProgress}
	for _, restored := range []bool{false, true} {
		s := newSpecimen(t)
		file := s.archived()
		s.move("archive/"+file, "cold/file")
		s.forget(file)
		first := s.purged(east)
		later := s.send("notes", `{"id":"n1","dealer":"east"}`)[0]
		_, err := s.e.Service.RestoreArchive(t.Context(), local, place.ArchiveRequest{File: s.path("cold/file")})
		if !first.Complete || err == nil || fault.From(err).Code != "archive-forgotten" {
			t.Fatalf("a restore from outside the folder: %v", err)
		}
		s.move("cold/file", "archive/"+file)
		if restored {
			_, err := s.e.Service.RestoreArchive(t.Context(), local, place.ArchiveRequest{File: file})
			s.must(err)
		} else {
			s.sweepAfter(0)
		}
		stored, last := s.messages(), s.receipt(s.receipts().Receipts[0].ID)
		if stored[1] != "" || (stored[2] != "") != restored || stored[later] == "" || !slices.Equal(s.archivedIDs(), []uint64{2}) {
			t.Errorf("the store has %v, and the archives %v", stored, s.archivedIDs())
		}
		if !last.Complete || last.Deleted.IDs.String() != "1" || s.hasAlarm("purge-unfinished") {
			t.Errorf("%v, %+v", last.Deleted, last.Coverage)
		}
		s.wantSound()
	}
}

func TestASweepTakesPurgedMessagesOutOfAnArchiveThatIsCopiedBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		purged     search.Selector
		sweepFirst bool
		left       []uint64
	}{
		"at once, with its old time": {purged: east, left: []uint64{2}},
		"after a sweep":              {purged: east, sweepFirst: true, left: []uint64{2}},
		"after it was removed":       {purged: search.Selector{Channel: "kept"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSpecimen(t)
			file := "archive/" + s.archived()
			before := s.read(file)
			info, err := os.Stat(s.path(file))
			s.must(err)
			s.purged(c.purged)
			if c.sweepFirst {
				s.sweepAfter(0)
			}
			s.write(file, before)
			s.must(os.Chtimes(s.path(file), info.ModTime(), info.ModTime()))
			s.sweepAfter(0)
			if ids := s.archivedIDs(); !slices.Equal(ids, c.left) {
				t.Errorf("the archives have %v", ids)
			}
			s.wantSound()
		})
	}
}

func TestAHoldKeepsBothCopiesOfAPurgedMessageThatAreCopiedBack(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.replace("channels/kept/channel.yaml", "metadata: 2d", "metadata: 5d")
	s.archived()
	s.sweepAfter(3)
	s.must(os.CopyFS(s.path("cold"), os.DirFS(s.path("archive"))))
	s.purged(east)
	hold := s.hold(byField("mrn", "M1"))
	s.remove("archive")
	s.move("cold", "archive")
	s.sweepAfter(0)
	if ids := s.archivedIDs(); !slices.Equal(ids, []uint64{1, 1, 2, 2}) {
		t.Errorf("under the hold, the archives have %v", ids)
	}
	_, err := s.e.Service.ReleaseHold(t.Context(), access.System(), deletion.ReleaseRequest{ID: hold, Reason: "settled"})
	s.must(err)
	s.sweepAfter(0)
	if ids := s.archivedIDs(); !slices.Equal(ids, []uint64{2, 2}) {
		t.Errorf("after its release, the archives have %v", ids)
	}
}
