package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/deletion"
	"ebb/engine/fault"
	"ebb/engine/place"
	"ebb/engine/purge"
	"ebb/engine/search"
	"ebb/engine/sweep"
	"ebb/eventlog/audit"
)

var east = search.Selector{Tenant: "east"}

func (s *specimen) purged(selector search.Selector) purge.PurgeResult {
	s.Helper()
	result, err := s.open().Service.Purge(s.Context(), access.System(), purge.PurgeRequest{Selector: selector, Reason: "asked", Yes: true})
	s.must(err)
	return result
}

func answerOf(result purge.PurgeResult, name string) audit.Place {
	for _, answer := range result.Places {
		if answer.Name == name {
			return answer
		}
	}
	return audit.Place{}
}

// archived leaves messages 1, of east, and 2, of west, in one archive, and returns its name.
func (s *specimen) archived() string {
	s.Helper()
	s.send("kept", specimenMessage("east", "M1", 0), specimenMessage("west", "M2", 0))
	s.sweepAfter(3)
	return s.lastEntry(audit.Archive).Detail["file"].Text()
}

func (s *specimen) move(from, to string) {
	s.Helper()
	s.must(errors.Join(os.MkdirAll(filepath.Dir(s.path(to)), 0o700), os.Rename(s.path(from), s.path(to))))
}

func (s *specimen) replace(name, old, with string) {
	s.close()
	s.edit(name, func(text []byte) []byte { return bytes.Replace(text, []byte(old), []byte(with), 1) })
}

func (s *specimen) hasAlarm(code string) bool {
	s.Helper()
	status, err := s.open().Service.Status(s.Context(), access.System(), access.None{})
	s.must(err)
	return strings.Contains(fmt.Sprint(status.Alarms), "{"+code+" ")
}

func TestAnArchiveOutOfSightIsNeverTakenForNone(t *testing.T) {
	t.Parallel()
	for name, hide := range map[string]func(s *specimen, file string){
		"moved to cold storage": func(s *specimen, file string) { s.move("archive/"+file, "cold/file") },
		"a bare mount point":    func(s *specimen, _ string) { s.move("archive", "cold"); s.must(os.Mkdir(s.path("archive"), 0o700)) },
		"another folder":        func(s *specimen, _ string) { s.replace("ebb.yaml", "./archive", "./other") },
		"no setting": func(s *specimen, _ string) {
			s.replace("ebb.yaml", ", archive: { dir: ./archive }", "")
			_, err := s.open().Service.Retention(s.Context(), access.System(), sweep.RetentionRequest{Accept: true})
			s.must(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSpecimen(t)
			file := s.archived()
			hide(s, file)
			result := s.purged(east)
			if answer := answerOf(result, "archives"); result.Complete || result.Receipt.Complete || answer.Unsearched != 1 || !strings.Contains(answer.Notes[0], file) {
				t.Errorf("the purge: %+v", result.Places)
			}
			if other := s.purged(search.Selector{Channel: "notes"}); !other.Complete {
				t.Errorf("a purge of another channel: %+v", other.Places)
			}
			if faults := s.faults(); !strings.HasPrefix(faults, "archives/archive-missing") {
				t.Errorf("the check found %q", faults)
			}
			next, _ := age.GenerateX25519Identity()
			s.write("next.key", []byte(next.String()))
			s.replace("ebb.yaml", "first.key }]\n  current: first", "first.key }, { id: next, file: next.key }]\n  current: next")
			rekeyed, err := s.open().Service.Rekey(t.Context(), access.System(), access.None{})
			if s.must(err); len(rekeyed.Unneeded) > 0 || len(rekeyed.Problems) != 1 || rekeyed.Problems[0].File != file {
				t.Errorf("the rekey: %+v", rekeyed)
			}
			if !s.hasAlarm("archive-missing") {
				t.Error("there is no alarm")
			}
		})
	}
}

func TestASweepWritesNothingOnABareMountPoint(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.archived()
	id := s.send("kept", specimenMessage("east", "M3", 0))[0]
	s.move("archive", "cold")
	s.must(os.Mkdir(s.path("archive"), 0o700))
	s.sweepAfter(3)
	if written, _ := os.ReadDir(s.path("archive")); len(written) > 0 || s.messages()[id] == "" {
		t.Fatalf("the sweep wrote %v, or took the message", written)
	}
	// The archives alone show that it is the same folder.
	s.move("cold/kept", "archive/kept")
	s.sweepAfter(0)
	if result := s.purged(east); len(s.messages()) > 0 || !result.Complete || answerOf(result, "archives").Erased != 2 {
		t.Errorf("once the archives were back: %+v", result.Places)
	}
	s.wantSound()
}

func TestAForgottenArchiveIsNamedUntilItTurnsUp(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	file := s.archived()
	forget := func(name string) error {
		_, err := s.open().Service.ForgetArchive(t.Context(), access.System(), place.ForgetRequest{Files: []string{name}, Reason: "lost"})
		return err
	}
	if present, unknown := forget(file), forget("x"); fault.From(present).Code != "archive-present" || fault.From(unknown).Code != "not-found" {
		t.Errorf("one that is there: %v; one that never was: %v", present, unknown)
	}
	s.move("archive", "cold")
	s.must(forget(file))
	if result := s.purged(east); !result.Complete || result.Matched || !slices.Equal(result.Receipt.Forgotten, []string{file}) {
		t.Errorf("%+v", result.Receipt.Coverage)
	}
	s.wantSound()
	s.move("cold", "archive")
	s.move("archive/"+file, "archive/kept/renamed"+archive.Extension)
	if result := s.purged(east); !result.Complete || result.Deleted != 1 || len(result.Forgotten) > 0 {
		t.Errorf("back under another name: %+v", result.Receipt.Coverage)
	}
	s.remove("archive/kept")
	if s.purged(search.Selector{Tenant: "west"}).Complete {
		t.Error("it did not return to the inventory")
	}
}

func TestTheInventoryOutlivesCompactionAndAFormat1StoreGetsOne(t *testing.T) {
	t.Parallel()
	compacted := newSpecimen(t)
	compacted.archived()
	compacted.backup()
	receipt := compacted.purged(east).ReceiptID
	compacted.compacted().close()
	compacted.remove(projectionsFile)
	if _, err := compacted.open().Service.Receipt(t.Context(), access.System(), purge.ReceiptRequest{ID: receipt}); err != nil {
		t.Error(err)
	}
	for _, s := range []*specimen{compacted, unpackGolden(t, 1)} {
		s.move("archive", "cold")
		if faults := s.faults(); !strings.Contains(faults, "archive-missing") {
			t.Errorf("the check found %q", faults)
		}
		result := s.purged(search.Selector{Tenant: "west"})
		if result.Complete || len(result.Backups) != 1 || result.Backups[0].KeyID != "first" || result.Backups[0].Count != 1 {
			t.Errorf("%+v", result.Receipt.Coverage)
		}
		s.remove("archive")
		s.move("cold", "archive")
		if result := s.purged(search.Selector{Tenant: "west"}); !result.Complete || answerOf(result, "archives").Erased != 1 {
			t.Errorf("%+v", result.Receipt.Coverage)
		}
		s.wantSound()
	}
}

func TestAFolderThatLeftTheProjectOrItsVolumeIsUnsearched(t *testing.T) {
	t.Parallel()
	const setting = "folders: [{ name: cache, dir: ./cache, after: 30d, tenantDirs: true }]\n"
	s := newSpecimen(t)
	s.edit("ebb.yaml", func(text []byte) []byte { return append(text, setting...) })
	s.write("cache/east/a.png", nil)
	s.write("cache/loose.png", nil)
	s.open()
	s.move("cache", "away")
	if result := s.purged(east); result.Complete {
		t.Errorf("with the folder away: %+v", result.Places)
	}
	s.move("away", "cache")
	s.replace("ebb.yaml", setting, "")
	if result := s.purged(east); result.Complete || !s.purged(search.Selector{Tenant: "west"}).Complete || !s.hasAlarm("place-removed") {
		t.Errorf("without the setting: %+v", result.Places)
	}
	_, err := s.e.Service.ForgetArchive(t.Context(), access.System(), place.ForgetRequest{Files: []string{"cache"}, Reason: "handed over"})
	if result := s.purged(east); err != nil || !result.Complete || len(result.Forgotten) != 1 || s.hasAlarm("place-removed") {
		t.Errorf("once forgotten: %+v, %v", result.Receipt.Coverage, err)
	}
	s.replace("ebb.yaml", "defaults:", setting+"defaults:")
	if answer := answerOf(s.purged(east), "cache"); answer.Erased != 1 || answer.Untied != 1 {
		t.Errorf("with the setting back: %+v", answer)
	}
}

func TestWhatCanBeTiedToNobodyIsCountedAndLeavesAPurgeComplete(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.send("notes", `{"id":"n1"}`)
	s.send("brief", specimenMessage("east", "M2", 0))
	s.deliver()
	byField := s.purged(search.Selector{Where: search.Where{{Field: "mrn", Value: "M2"}}})
	if byTenant := s.purged(east); byTenant.Untied != 1 || !byTenant.Complete || byField.Untied != 1 || byField.Matched || !byField.Complete {
		t.Errorf("by tenant: %+v; by field: %+v", byTenant.Places, byField.Places)
	}
}

func TestARowThatItsArchivedCopyTiesToSomeoneIsNotUntied(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.replace("channels/kept/channel.yaml", "metadata: 2d", "metadata: 9d")
	s.archived()
	if result := s.purged(byField("mrn", "M1")); result.Deleted != 1 || result.Untied != 1 {
		t.Errorf("of two rows with no content, one was erased: %+v", result.Places)
	}
}

// holdsText reports whether some file in the data folder has a text.
func (s *specimen) holdsText(text string) (found bool) {
	s.must(filepath.WalkDir(s.path(".ebb/data"), func(path string, entry fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path)
		found = found || bytes.Contains(data, []byte(text))
		return err
	}))
	return found
}

func TestAPurgeOutlivesItsCallerAndItsReceiptIsPrintedAgain(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.archived()
	ctx, hangUp := context.WithCancel(t.Context())
	caller := access.System()
	caller.Progress = func(string, int64, int64) { hangUp() }
	result, err := s.e.Service.Purge(ctx, caller, purge.PurgeRequest{Selector: east, Reason: "asked", Yes: true})
	if s.must(err); ctx.Err() == nil || !result.Complete || result.Deleted != 1 {
		t.Fatalf("%+v", result)
	}
	s.close()
	listed, err := s.open().Service.Receipts(t.Context(), access.System(), access.None{})
	if s.must(err); len(listed.Receipts) != 1 || listed.Receipts[0].ID != result.ReceiptID || !listed.Receipts[0].Complete {
		t.Fatalf("%+v", listed)
	}
	again, err := s.e.Service.Receipt(t.Context(), access.System(), purge.ReceiptRequest{ID: result.ReceiptID})
	s.must(err)
	first, _ := json.Marshal(result.Receipt)
	second, _ := json.Marshal(again)
	if !bytes.Equal(first, second) || again.About(audit.Subject{Tenant: "east"}) != nil || again.About(audit.Subject{Tenant: "west"}) == nil {
		t.Errorf("printed\n%s\nand then\n%s", first, second)
	}
	if s.lastEntry(audit.ReceiptView).Detail["receipt"].Int() != int64(result.ReceiptID) {
		t.Error("the print was not audited")
	}
	if s.close(); s.holdsText(again.Proof.Key) || !s.holdsText(again.Proof.Commitment) {
		t.Error("the store has the receipt's key, or lacks the receipt")
	}
	if other := s.purged(east).Receipt.Proof; other.Key == again.Proof.Key || other.Commitment == again.Proof.Commitment {
		t.Error("two receipts can be tied to each other by their proofs")
	}
}

func TestAnUnfinishedPurgeWaitsForItsArchives(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.archived()
	caller := access.System()
	caller.Progress = func(step string, _, _ int64) {
		if step == "rewriting archives" {
			s.move("archive", "cold")
		}
	}
	if _, err := s.e.Service.Purge(t.Context(), caller, purge.PurgeRequest{Selector: east, Reason: "asked", Yes: true}); err == nil {
		t.Fatal("the purge ended without its archive")
	}
	receipts := func() (complete []bool, unfinished int) {
		s.sweepAfter(0)
		listed, err := s.e.Service.Receipts(t.Context(), access.System(), access.None{})
		s.must(err)
		for _, r := range listed.Receipts {
			complete = append(complete, r.Complete)
		}
		return complete, listed.Unfinished
	}
	for range 2 {
		if complete, unfinished := receipts(); !slices.Equal(complete, []bool{false}) || unfinished != 1 {
			t.Fatalf("with the archive away: receipts %v, and %d unfinished", complete, unfinished)
		}
	}
	s.move("cold", "archive")
	if complete, unfinished := receipts(); !slices.Equal(complete, []bool{true, false}) || unfinished != 0 || s.purged(east).Matched {
		t.Errorf("with it back: receipts %v, and %d unfinished", complete, unfinished)
	}
}

func TestHoldsOnOthersCostAPurgeNoSecondReading(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	for range 4 {
		s.archived()
	}
	steps, caller := map[string]int{}, access.System()
	caller.Progress = func(step string, _, _ int64) {
		if steps[step]++; steps[step] < 10 {
			_, err := s.e.Service.AddHold(t.Context(), access.System(), deletion.HoldRequest{Selector: search.Selector{Tenant: "north"}, Reason: "a case"})
			if err != nil {
				t.Error(err)
			}
		}
	}
	result, err := s.e.Service.Purge(t.Context(), caller, purge.PurgeRequest{Selector: east, Reason: "asked", Yes: true})
	if s.must(err); !result.Complete || result.ArchivesRewritten != 4 || steps["searching archives"] != 4 {
		t.Errorf("%+v after %v", result.Places, steps)
	}
}

func TestPrunedEntriesLeaveTheDiskAndLaterBackups(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.write("ebb.yaml", []byte("encryption: none\ndefaults: { retention: { metadata: 60d, audit: 2d } }\n"))
	s.send("notes", `{"id":"n1","dealer":"west"}`)
	_, err := s.e.Service.Rebuild(t.Context(), access.Caller{Actor: "early-actor", Role: access.Admin, Progress: access.NoProgress}, access.None{})
	s.must(err)
	_, err = s.e.Service.ReleaseHold(t.Context(), access.System(), deletion.ReleaseRequest{ID: s.hold(east), Reason: "over"})
	s.must(err)
	receipt, want := s.purged(east).ReceiptID, s.messages()
	if s.close(); !s.holdsText("early-actor") {
		t.Fatal("the entry was never there")
	}
	s.ahead += 72 * time.Hour
	report, err := s.open().Service.Retention(t.Context(), access.System(), sweep.RetentionRequest{})
	if s.must(err); report.AuditPruned == 0 || s.holdsText("early-actor") || bytes.Contains(s.backup(), []byte("early-actor")) {
		t.Errorf("%d entries were pruned, and their text is still there", report.AuditPruned)
	}
	s.close()
	s.remove(projectionsFile)
	s.wantMessages(want)
	kept, err := s.e.store.KeptEntries()
	s.must(err)
	if _, err := s.e.Service.Receipt(t.Context(), access.System(), purge.ReceiptRequest{ID: receipt}); err != nil || len(kept) != 2 {
		t.Errorf("the receipt: %v; %d records of the hold", err, len(kept))
	}
	s.wantSound()
}
