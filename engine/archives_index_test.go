package engine

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/purge"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
)

func TestAPurgeOpensOnlyTheArchivesThatCanMatch(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.archived()
	s.send("kept", specimenMessage("north", "M3", 0), specimenMessage("north", "M4", 0))
	s.sweepAfter(3)
	// Its end is spoiled, which only a purge that reads it can tell.
	other := "archive/" + s.lastEntry(audit.Archive).Detail["file"].Text()
	sound := s.read(other)
	s.edit(other, flipAt(-20))
	if result := s.purged(mrn("M1")); !result.Complete || result.Deleted != 1 {
		t.Errorf("another archive's patient: %+v", result.Places)
	}
	if s.purged(mrn("M3")).Complete {
		t.Error("its own patient did not open it")
	}

	s.replace("channels/kept/channel.yaml", "PID.3.1", "MSH.4.1")
	if s.purged(mrn("nobody")).Complete {
		t.Error("an index of other definitions was trusted")
	}
	s.write(other, sound)
	s.purged(mrn("nobody"))
	s.edit(other, flipAt(-20))
	if !s.purged(mrn("nobody")).Complete {
		t.Error("reading it did not index it anew")
	}
	s.write(other, sound)
	if result := s.purged(mrn("north")); !result.Complete || result.Deleted != 2 {
		t.Errorf("by today's definition: %+v", result.Places)
	}
	if indexes, _ := os.ReadDir(s.path("archive/.index")); len(indexes) != 1 {
		t.Errorf("%d indexes are left of one archive", len(indexes))
	}
}

var benchArchives = flag.Int("archives", 200, "how many archives the purge benchmark has; 40,000 of 500 messages are 10 GB")

// BenchmarkPurgeOnePatient erases one patient among 200 archives of 500 messages of 1 KB. Any further archives are
// links to the first, which holds nobody who is purged.
func BenchmarkPurgeOnePatient(b *testing.B) {
	must := func(errs ...error) {
		if err := errors.Join(errs...); err != nil {
			b.Fatal(err)
		}
	}
	dir := b.TempDir()
	for name, text := range specimenFiles {
		must(os.MkdirAll(filepath.Dir(dir+"/"+name), 0o700), os.WriteFile(dir+"/"+name, []byte(text), 0o600))
	}
	identity, err := age.GenerateX25519Identity()
	must(err, os.WriteFile(dir+"/first.key", []byte(identity.String()), 0o600))
	for file := range uint64(200) {
		w, err := archive.NewWriter(b.Context(), archive.Folder(dir+"/archive"), "kept", "metadata", archive.Key{Identity: identity})
		must(err)
		for id := file*500 + 1; id <= file*500+500; id++ {
			must(w.Add(archive.Row{ID: id, Channel: "kept", Format: "hl7", Body: []byte(specimenMessage("east", fmt.Sprint("M", id), 700))}))
		}
		must(w.Finish())
	}
	e, err := Open(b.Context(), dir, Options{})
	must(err)
	defer e.Close()
	// A purge leaves the ids that the store has yet to give.
	must(e.log.Commit(func(tx eventlog.Tx) (err error) {
		taken := &event.IDsTaken{First: tx.NextID(), Count: 200 * 500}
		for i := 0; i < taken.Count && err == nil; i++ {
			_, _, err = tx.NewMessage()
		}
		tx.Add(taken)
		return err
	}))
	erase := func(patient string) int {
		result, err := e.Service.Purge(b.Context(), access.System(), purge.PurgeRequest{Selector: mrn(patient), Reason: "asked", Yes: true})
		must(err)
		return result.ArchivesRewritten
	}
	erase("nobody") // which indexes them
	paths, err := archive.Files(dir + "/archive")
	must(err)
	stem := strings.TrimSuffix(filepath.Base(paths[0]), archive.Extension)
	for n := len(paths); n < *benchArchives; n++ {
		link := fmt.Sprintf("%s%012x", stem[:len(stem)-12], n)
		must(os.Link(paths[0], dir+"/archive/kept/"+link+archive.Extension))
		must(os.Link(dir+"/archive/.index/"+stem+".index", dir+"/archive/.index/"+link+".index"))
	}
	erase("nobody") // which puts the links on the inventory
	for id := 501; b.Loop(); id += 499 {
		if rewritten := erase(fmt.Sprint("M", id)); rewritten != 1 {
			b.Fatalf("%d archives were rewritten", rewritten)
		}
	}
}
