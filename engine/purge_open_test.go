package engine

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/place"
	"ebb/engine/purge"
	"ebb/engine/search"
	"ebb/engine/status"
	"ebb/eventlog/audit"
)

func (s *specimen) receipts() purge.ReceiptsResult {
	s.Helper()
	listed, err := s.open().Service.Receipts(s.Context(), access.System(), access.None{})
	s.must(err)
	return listed
}

func (s *specimen) receipt(id uint64) audit.Receipt {
	s.Helper()
	receipt, err := s.open().Service.Receipt(s.Context(), access.System(), purge.ReceiptRequest{ID: id})
	s.must(err)
	return receipt
}

func (s *specimen) forget(name string) {
	s.Helper()
	_, err := s.open().Service.ForgetArchive(s.Context(), access.System(), place.ForgetRequest{Files: []string{name}, Reason: "lost"})
	s.must(err)
}

func (s *specimen) archivedIDs() (ids []uint64) {
	s.Helper()
	files, err := archive.All(s.Context(), archive.Folder(s.path("archive")))
	s.must(err)
	for _, file := range files {
		for row, err := range file.Rows(s.Context(), s.open().settings.Current().ArchiveKeys(), archive.SkipBodies) {
			s.must(err)
			ids = append(ids, row.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

func (s *specimen) exists(name string) bool {
	_, err := os.Stat(s.path(name))
	return err == nil
}

func TestAPurgeStaysOpenUntilItsArchiveAnswers(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		damage, forget bool
		deleted        string
	}{
		"missing":    {deleted: "1,3"},
		"unreadable": {damage: true, deleted: "1,3"},
		"forgotten":  {forget: true, deleted: "3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSpecimen(t)
			s.replace("ebb.yaml", "defaults:", "folders: [{ name: cache, dir: ./cache, after: 30d, tenantDirs: true }]\ndefaults:")
			file := s.archived()
			s.send("notes", `{"id":"n1","dealer":"east"}`)
			s.write("cache/east/before.png", nil)
			s.move("archive/"+file, "cold/file")
			if c.damage {
				s.write("archive/"+file, []byte("damage"))
			}
			first := s.purged(east)
			later := s.send("notes", `{"id":"n2","dealer":"east"}`)[0]
			s.write("cache/east/later.png", nil)
			s.sweepAfter(0)
			if listed := s.receipts(); first.Complete || !first.Unfinished || len(listed.Receipts) != 1 || !s.hasAlarm("purge-unfinished") {
				t.Fatalf("with the archive away: %+v", listed)
			}
			if c.forget {
				s.forget(file)
			} else {
				s.move("cold/file", "archive/"+file)
				s.sweepAfter(0)
			}
			last := s.receipt(s.receipts().Receipts[0].ID)
			if !last.Complete || last.Deleted.IDs.String() != c.deleted || last.Files != 1 || s.hasAlarm("purge-unfinished") {
				t.Errorf("%v, %+v", last.Deleted, last.Coverage)
			}
			if slices.Contains(s.archivedIDs(), 1) || s.messages()[later] == "" || !s.exists("cache/east/later.png") {
				t.Error("the purge left its message, or took what came after it")
			}
		})
	}
}

func TestAnOpenPurgeTakesARecordsOlderVersionsFromAnArchiveThatReturns(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.replace("channels/notes/channel.yaml", "id: id,", "id: id, user: user,")
	s.send("notes", `{"id":"n1","user":"maiden"}`)
	s.send("notes", `{"id":"n1","user":"married"}`)
	s.sweepAfter(0)
	s.move("archive", "cold")
	s.purged(search.Selector{Channel: "notes", Where: search.Where{{Field: "user", Value: "married"}}})
	s.move("cold", "archive")
	s.sweepAfter(0)
	if last := s.receipts().Receipts[0]; !last.Complete || last.Deleted != 2 || len(s.archivedIDs()) > 0 {
		t.Errorf("%+v, and the archives have %v", last, s.archivedIDs())
	}
}

func TestAnOpenPurgeTakesWhatIsRestoredFromItsMissingArchive(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.move("archive/"+s.archived(), "cold/file")
	s.purged(east)
	_, err := s.e.Service.RestoreArchive(t.Context(), access.Caller{Local: true, Progress: access.NoProgress}, place.ArchiveRequest{File: s.path("cold/file")})
	s.must(err)
	if stored := s.messages(); stored[1] != "" || stored[2] == "" {
		t.Errorf("the store has %v", stored)
	}
}

func TestAReceiptCountsNoCopyThatAnotherPurgeBarred(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	file := "archive/" + s.archived()
	before := s.read(file)
	s.purged(east)
	s.write(file, before)
	west := search.Selector{Tenant: "west"}
	preview, err := s.e.Service.Purge(t.Context(), access.System(), purge.PurgeRequest{Selector: west})
	s.must(err)
	result := s.purged(west)
	if preview.Deleted != 1 || result.Receipt.Deleted.IDs.String() != "2" || len(result.Groups) != 1 || len(s.archivedIDs()) > 0 {
		t.Errorf("the preview: %+v; the purge: %+v; the archives have %v", preview.Groups, result.Groups, s.archivedIDs())
	}
	s.write(file, before)
	if result := s.purged(search.Selector{Tenant: "north"}); result.Matched || len(s.archivedIDs()) > 0 {
		t.Errorf("a purge of nobody: %+v; the archives have %v", result.Groups, s.archivedIDs())
	}
	s.wantSound()
}

func TestAnArchiveIsOnTheInventoryBeforeItHasItsName(t *testing.T) {
	t.Parallel()
	for _, named := range []bool{true, false} {
		s := newSpecimen(t)
		s.archived()
		// The engine stops before the archive's audit entry.
		w, err := archive.NewWriter(t.Context(), s.e.archives.Writable(), "kept", "metadata", s.e.settings.Current().ArchiveKeys()[0])
		s.must(err)
		s.must(w.Add(archive.Row{ID: 1, Channel: "kept", Tenant: "east"}))
		s.must(w.Finish())
		s.close()
		if named {
			s.move("archive/"+w.Name(), "cold/file")
		} else {
			s.move("archive/"+w.Name(), "archive/"+w.Name()+archive.DraftSuffix)
		}
		faults := s.faults()
		s.sweepAfter(0)
		drafts, _ := filepath.Glob(s.path("archive/kept/*" + archive.DraftSuffix))
		if result := s.purged(east); strings.Contains(faults, "archive-missing") != named || result.Complete == named || len(drafts) > 0 {
			t.Errorf("named: %v; the check found %q; the purge: %+v; drafts: %v", named, faults, result.Places, drafts)
		}
	}
}

func TestTheListOfReceiptsNamesThoseThatARestoreLost(t *testing.T) {
	t.Parallel()
	base := newSpecimen(t).fill()
	backup := base.backup()
	complete, held := base.purged(east).ReceiptID, base.purged(search.Selector{Tenant: "south"}).ReceiptID
	var exported bytes.Buffer
	stream, err := base.e.Service.ExportAudit(t.Context(), access.System(), auditlog.ExportRequest{})
	base.must(err)
	base.must(stream(&exported))
	base.close()
	s := base.twin(t, false)
	_, err = Restore(t.Context(), s.dir, bytes.NewReader(backup), &exported, s.options())
	s.must(err)
	lost := s.receipts().Lost
	if len(lost) != 1 || !slices.Equal(lost[0].IDs, []uint64{complete, held}) || !slices.Equal(lost[0].Incomplete, []uint64{held}) {
		t.Errorf("%+v", lost)
	}
	_, err = s.e.Service.Receipt(t.Context(), access.System(), purge.ReceiptRequest{ID: complete})
	if err == nil || !strings.Contains(err.Error(), "restored") {
		t.Errorf("printing it: %v", err)
	}
}

func TestATenantsPolicyCountsTheHoldsOnItsArchivedMessages(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.replace("channels/notes/channel.yaml", "dealer: dealer }", "dealer: dealer, hold: { path: hold, type: bool } }\nretention: { hold: hold }")
	s.archived()
	s.hold(search.Selector{Where: search.Where{{Field: "mrn", Value: "M1"}}})
	s.send("notes", `{"id":"n1","dealer":"north","hold":true}`)
	for tenant, want := range map[string][2]int{"east": {1, 0}, "west": {0, 0}, "north": {1, 1}} {
		policy, err := s.e.Service.Policy(t.Context(), access.System(), status.PolicyRequest{Tenant: tenant})
		s.must(err)
		if got := [2]int{policy.Holds, policy.HeldRecords}; got != want {
			t.Errorf("%s has holds and held records %v, want %v", tenant, got, want)
		}
	}
}
