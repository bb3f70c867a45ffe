package engine

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"ebb/engine/access"
	"ebb/engine/alarm"
	"ebb/engine/deletion"
	"ebb/engine/maintain"
	"ebb/engine/purge"
	"ebb/engine/search"
	"ebb/eventlog/audit"
)

func byField(field, value string) search.Selector {
	return search.Selector{Where: search.Where{{Field: field, Value: value}}}
}

// goBackTo loses the data folder, and restores a backup with every later audit entry.
func (s *specimen) goBackTo(backup []byte) maintain.RestoreResult {
	s.Helper()
	export := s.export()
	s.close()
	s.remove(".ebb")
	result, err := s.restore(backup, export)
	s.must(err)
	return result
}

func withoutArchive(t *testing.T) *specimen {
	s := newSpecimen(t)
	s.replace("ebb.yaml", ", archive: { dir: ./archive }", "")
	s.replace("channels/notes/channel.yaml", "id: id,", "id: id, user: user,")
	return s
}

func TestAPurgeKeepsAnArchivedRowWhoseContentArchiveWasNotRead(t *testing.T) {
	t.Parallel()
	for _, damaged := range []bool{false, true} {
		s := newSpecimen(t)
		s.replace("channels/kept/channel.yaml", "metadata: 2d", "metadata: 5d")
		content := "archive/" + s.archived()
		s.hold(byField("mrn", "M1"))
		s.sweepAfter(3)
		s.move(content, "cold/file")
		if damaged {
			s.write(content, []byte("damage"))
		}
		if result := s.purged(east); result.Deleted != 0 || result.Failed != 1 || s.e.store.WasPurged(1) {
			t.Errorf("damaged: %v; %+v", damaged, result.Tally)
		}
		s.move("cold/file", content)
		if result := s.purged(east); result.Held != 1 || !slices.Equal(s.archivedIDs(), []uint64{1, 1, 2, 2}) {
			t.Errorf("with the archive back: %+v", result.Tally)
		}
	}
}

func TestARestoreLearnsAHoldsValueFromAnArchive(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.archived()
	backup := s.backup()
	s.hold(byField("mrn", "M1"))
	if result := s.goBackTo(backup); result.Holds != 1 || result.SweepsWait != "" {
		t.Errorf("%+v", result)
	}
	if result := s.purged(east); result.Held != 1 || result.Deleted != 0 {
		t.Errorf("%+v", result.Tally)
	}
}

func TestAHoldThatARestoreKnowsOnlyByTagsStillHolds(t *testing.T) {
	t.Parallel()
	for name, held := range map[string]search.Selector{"field": byField("mrn", "M1"), "tenant": east} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSpecimen(t)
			file := "archive/" + s.archived()
			backup := s.backup()
			s.hold(held)
			s.move(file, "cold/file")
			if result := s.goBackTo(backup); result.SweepsWait != alarm.HoldsMissing {
				t.Fatalf("%+v", result)
			}
			s.move("cold/file", file)
			s.send("kept", specimenMessage("east", "M1", 0))
			result := s.purged(east)
			if result.Held != 2 || result.Deleted != 0 || !strings.Contains(strings.Join(result.Places[0].Notes, ""), "place it again") {
				t.Errorf("%+v", result.Tally)
			}
			if other := s.purged(search.Selector{Tenant: "west"}); !other.Complete || other.Deleted != 1 {
				t.Errorf("a purge of what it does not cover: %+v", other.Tally)
			}
			s.wantSound()
			s.sweepAfter(0)
			if result := s.purged(east); result.Held != 2 {
				t.Errorf("after a sweep by hand: %+v", result.Tally)
			}
			listed, err := s.open().Service.Holds(s.Context(), access.System(), access.None{})
			s.must(err)
			id := listed.ByTags[0]
			if name == "field" {
				id = s.hold(held)
			}
			_, err = s.open().Service.ReleaseHold(s.Context(), access.System(), deletion.ReleaseRequest{ID: id, Reason: "settled"})
			s.must(err)
			if result := s.purged(east); !result.Complete {
				t.Errorf("after its release: %+v", result.Tally)
			}
		})
	}
}

func TestAnOpenPurgeOutlivesARestore(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.replace("ebb.yaml", "defaults:", "folders: [{ name: cache, dir: ./cache, after: 30d, tenantDirs: true }]\ndefaults:")
	s.write("cache/east/before.png", nil)
	file := "archive/" + s.archived()
	backup := s.backup()
	s.move(file, "cold/file")
	first := s.purged(east).ReceiptID
	s.write("cache/east/later.png", nil)
	result := s.goBackTo(backup)
	s.sweepAfter(0)
	if !slices.Equal(result.OpenPurges, []uint64{first}) || !s.hasAlarm(alarm.PurgeUnfinished) {
		t.Errorf("%+v", result)
	}
	if said := s.receipts().Lost[0].Message; strings.Contains(said, "erased the data again") {
		t.Error(said)
	}
	later := s.send("kept", specimenMessage("east", "M3", 0))[0]
	s.move("cold/file", file)
	s.sweepAfter(0)
	if listed := s.receipts().Receipts; len(listed) != 1 || !listed[0].Complete || s.hasAlarm(alarm.PurgeUnfinished) {
		t.Errorf("%+v", listed)
	}
	if slices.Contains(s.archivedIDs(), 1) || s.messages()[later] == "" || !s.exists("cache/east/later.png") {
		t.Error("the purge left its message, or took what came after it")
	}
	s.wantSound()
	if again := s.goBackTo(backup); len(again.OpenPurges) > 0 || again.SweepsWait != "" {
		t.Errorf("a second restore: %+v", again)
	}
}

func TestARestoreNamesThePurgesThatItCannotGoOnWith(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.send("kept", specimenMessage("east", "M1", 0))
	backup := s.backup()
	s.send("notes", `{"id":"n1","dealer":"east"}`)
	stopper := access.System()
	stopper.Progress = func(stage string, _, _ int64) {
		if stage == "purging" {
			s.e.Service.InterruptPurges()
		}
	}
	if _, err := s.e.Service.Purge(t.Context(), stopper, purge.PurgeRequest{Selector: east, Reason: "asked", Yes: true}); err == nil {
		t.Fatal("the purge was not stopped")
	}
	stopped, export := s.lastEntry(audit.Purge), s.export()

	// After a crash, the log ends before the purge's own entry.
	crashed := s.twin(t, false)
	result, err := crashed.restore(backup, export[:bytes.LastIndexByte(export[:bytes.Index(export, []byte(`"action":"purge"`))], '\n')+1])
	if crashed.must(err); len(result.Unrepeated) != 1 || !crashed.hasAlarm(alarm.ErasuresUnknown) {
		t.Errorf("after a crash: %+v", result)
	}

	if result := s.goBackTo(backup); !slices.Equal(result.OpenPurges, []uint64{stopped.ID}) || !s.hasAlarm(alarm.PurgeUnfinished) {
		t.Errorf("%+v", result)
	}
	if s.purge(east); s.hasAlarm(alarm.PurgeUnfinished) {
		t.Error("running the purge again left the alarm on")
	}
}

func TestARestoreRepeatsAPurgeByAFieldThatItsBackupLacks(t *testing.T) {
	t.Parallel()
	for _, removedAgain := range []bool{false, true} {
		s := withoutArchive(t)
		s.send("kept", specimenMessage("east", "M1", 0), specimenMessage("west", "M2", 0))
		backup := s.backup()
		s.sweepAfter(3)
		s.close()
		s.replace("channels/kept/channel.yaml", "mrn: PID.3.1,", "mrn: PID.3.1, control: MSH.10,")
		s.purge(search.Selector{Channel: "kept", Where: byField("control", "M1").Where})
		if removedAgain {
			s.replace("channels/kept/channel.yaml", " control: MSH.10,", "")
		}
		result := s.goBackTo(backup)
		claimed := strings.Contains(s.receipts().Lost[0].Message, "erased the data again")
		back := s.messages()[1] != ""
		if back != removedAgain || claimed == back || s.hasAlarm(alarm.ErasuresUnknown) != back || s.messages()[2] == "" {
			t.Errorf("removed again: %v; back: %v; %+v; %+v", removedAgain, back, result, s.receipts().Lost)
		}
	}
}

func TestARestoreDoesNotQuietlyBringBackAPurgedRecordsOlderVersion(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		days               int
		bothInBackup, back bool
	}{
		"the purge took the later version": {},
		"both had expired":                 {days: 61, back: true},
		"the backup has both":              {days: 61, bothInBackup: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := withoutArchive(t)
			s.send("notes", `{"id":"n1","user":"maiden"}`)
			backup := s.backup()
			s.send("notes", `{"id":"n1","user":"married"}`)
			if c.bothInBackup {
				backup = s.backup()
			}
			s.sweepAfter(c.days)
			s.purge(byField("user", "married"))
			result := s.goBackTo(backup)
			said := s.receipts().Lost[0].Message
			if back := len(s.messages()) > 0; back != c.back || s.hasAlarm(alarm.ErasuresUnknown) != back {
				t.Errorf("back: %v; %+v", back, result)
			}
			if strings.Contains(said, "erased the data again") == c.back || strings.Contains(said, "messages 1,") != c.back {
				t.Error(said)
			}
		})
	}
}

func TestARestoreDoesNotEraseWhatAHoldKeptFromAPurge(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	id := s.send("kept", specimenMessage("east", "M1", 0))[0]
	backup := s.backup()
	s.sweepAfter(3)
	s.hold(byField("mrn", "M1"))
	if result := s.purged(east); result.Held != 1 {
		t.Fatalf("%+v", result.Tally)
	}
	if result := s.goBackTo(backup); result.Erased != 0 || s.open().store.WasPurged(id) {
		t.Errorf("%+v", result)
	}
}
