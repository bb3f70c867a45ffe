package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/deletion"
	"ebb/engine/search"
	"ebb/engine/sweep"
)

const filesChannel = specimenFields + "source: { file: { dir: ../../in, minAge: 0s, keepProcessed: true } }\n" +
	"retention: { content: 2d, metadata: 10d, failed: 5d }\n"

// withLeftovers leaves M1 to M3 in processed/, and M4, an oversized M5 and M6 in refused/. The files were old when they came.
func withLeftovers(t *testing.T, settings string) *specimen {
	s := newSpecimen(t)
	s.edit("ebb.yaml", func(text []byte) []byte { return append(text, "limits: { maxMessage: 4KiB }\n"+settings...) })
	s.write("channels/files/channel.yaml", []byte(filesChannel))
	message := func(n, padding int) string {
		return specimenMessage([]string{"east", "west"}[n%2], fmt.Sprint("M", n), padding)
	}
	for name, text := range map[string]string{"a.hl7": message(1, 0) + message(2, 0) + message(3, 0), "b.hl7": message(4, 0) + message(5, 8<<10) + message(6, 0)} {
		s.write("in/"+name, []byte(text))
		s.must(os.Chtimes(s.path("in/"+name), time.Time{}, time.Now().AddDate(-1, 0, int(name[0]))))
	}
	s.deliver()
	s.wantLeft("M1 M2 M3", "M4 M5 M6")
	return s
}

func (s *specimen) wantLeft(processed, refused string) {
	s.Helper()
	for folder, want := range map[string]string{"processed": processed, "refused": refused} {
		var found []string
		files, _ := filepath.Glob(s.path("in/" + folder + "/*"))
		for _, file := range files {
			text, _ := os.ReadFile(file)
			for _, rest := range strings.Split(string(text), "PID|1||")[1:] {
				found = append(found, rest[:2])
			}
		}
		if got := strings.Join(found, " "); got != want || len(files) > 0 && want == "" {
			s.Errorf("%s has %q in %d files, want %q", folder, got, len(files), want)
		}
	}
}

func mrn(value string) search.Selector {
	return search.Selector{Where: search.Where{{Field: "mrn", Value: value}}}
}

func TestAPurgeTakesOnlyItsMessagesFromASourcesLeftovers(t *testing.T) {
	t.Parallel()
	s := withLeftovers(t, "")
	s.hold(mrn("M6"))
	if result := s.purged(east); result.Complete || answerOf(result, "files/processed").Erased != 1 || answerOf(result, "files/refused").Held != 1 {
		t.Errorf("%+v", result.Places)
	}
	s.wantLeft("M1 M3", "M5 M6")
	if result := s.purged(mrn("M5")); !result.Complete || !result.Matched || !s.purged(search.Selector{Message: 1}).Complete {
		t.Errorf("the oversized one: %+v", result.Places)
	}
	s.wantLeft("M3", "M6")

	s.write("in/refused/cut.hl7", []byte("BHS|^~\\&\r"+specimenMessage("west", "M7", 0)))
	if result := s.purged(mrn("M7")); result.Complete || answerOf(result, "files/refused").Unsearched != 1 {
		t.Errorf("a file that is cut short: %+v", result.Places)
	}
	s.wantLeft("M3", "M6 M7")
	s.close()
	s.write("channels/files/channel.yaml", []byte(specimenFields))
	if result := s.purged(mrn("M3")); result.Complete || !s.hasAlarm("place-removed") {
		t.Errorf("with the source gone: %+v", result.Places)
	}
}

func TestASourcesLeftoversFollowTheirChannelsClocks(t *testing.T) {
	t.Parallel()
	s := withLeftovers(t, "")
	hold := s.hold(mrn("M2"))
	s.sweepAfter(1)
	s.wantLeft("M1 M2 M3", "M4 M5 M6")
	s.sweepAfter(2)
	s.wantLeft("M2", "M4 M5 M6")
	_, err := s.e.Service.ReleaseHold(t.Context(), access.System(), deletion.ReleaseRequest{ID: hold, Reason: "over"})
	s.must(err)

	s.move("archive", "cold")
	s.sweepAfter(3)
	s.wantLeft("", "M4 M5 M6")
	s.move("cold", "archive")
	s.sweepAfter(0)
	s.wantLeft("", "")
	archived := func() (found bool) {
		files, _ := archive.Files(s.path("archive"))
		for _, file := range files {
			for row, err := range archive.Scan(file, s.e.settings.Current().ArchiveKeys(), archive.Whole) {
				s.must(err)
				found = found || string(row.Body) == specimenMessage("west", "M5", 8<<10)
			}
		}
		return found
	}
	if !archived() || !s.purged(mrn("M5")).Complete || archived() {
		t.Error("the only copy of the oversized message was not archived, or not purged from there")
	}
	s.wantSound()
}

func TestAFolderRuleSetsThePeriodOfLeftoversAndHoldsStillWin(t *testing.T) {
	t.Parallel()
	s := withLeftovers(t, "folders: [{ name: done, dir: in/processed, after: 4d }]\n")
	s.hold(mrn("M3"))
	s.sweepAfter(3)
	s.wantLeft("M1 M2 M3", "M4 M5 M6")
	s.sweepAfter(1)
	s.wantLeft("M3", "M4 M5 M6")
}

func TestAnUpgradedStoreKeepsItsLeftoversUntilThatIsAccepted(t *testing.T) {
	t.Parallel()
	s := unpackGolden(t, 1)
	s.edit("channels/kept/channel.yaml", func(text []byte) []byte { return append(text, "source: { file: { dir: ../../in } }\n"...) })
	s.write("in/processed/a.hl7", []byte(specimenMessage("east", "M1", 0)))
	s.must(os.Chtimes(s.path("in/processed/a.hl7"), time.Time{}, time.Now().Add(s.ahead)))
	s.sweepAfter(3)
	s.wantLeft("M1", "")
	_, err := s.e.Service.Retention(t.Context(), access.System(), sweep.RetentionRequest{Accept: true, Channel: "kept"})
	s.must(err)
	s.sweepAfter(0)
	s.wantLeft("", "")
}

func TestASweepTakesAClosedTenantsMessagesOutOfFilesThatWereSetAside(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t)
	s.write("channels/files/channel.yaml", []byte(filesChannel))
	s.closeEast()
	s.write("in/mixed.hl7", []byte(specimenMessage("east", "M1", 0)+specimenMessage("west", "M2", 0)))
	s.deliver()
	report, err := s.open().Service.Retention(t.Context(), access.System(), sweep.RetentionRequest{})
	if s.must(err); report.Files != 0 || report.Folders[0].Shortened != 1 {
		t.Errorf("the file is still there: %+v", report.Folders)
	}
	s.wantLeft("M2", "")
	if ids := s.archivedIDs(); len(ids) > 0 {
		t.Errorf("the archives have %v", ids)
	}
}
