package file

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"ebb/engine/config/calendar"
	"ebb/engine/connector"
	ct "ebb/engine/connector/connectortest"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t testing.TB, dir, name string, content ...string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, []byte(strings.Join(content, "")), 0o600))
	return path
}

// contents maps the name of each plain file in dir to what it holds.
func contents(dir string) map[string]string {
	files := map[string]string{}
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if e.Type().IsRegular() {
			content, _ := os.ReadFile(filepath.Join(dir, e.Name()))
			files[e.Name()] = string(content)
		}
	}
	return files
}

func wantFiles(t testing.TB, dir string, want map[string]string) {
	t.Helper()
	if got := contents(dir); !maps.Equal(got, want) {
		t.Fatalf("files %.500s, want %.500s", fmt.Sprintf("%q", got), fmt.Sprintf("%q", want))
	}
}

func open(dir string, r *ct.Receiver) *Source {
	return ct.Must(openSource(SourceSettings{Dir: dir}, r.Options("hl7", 1000)))
}

func numbered(n int) (messages []string) {
	for i := range n {
		messages = append(messages, ct.Message(fmt.Sprint(i)))
	}
	return messages
}

func TestFilesCanBeTakenByNameInFewBatches(t *testing.T) {
	t.Parallel()
	var r ct.Receiver
	dir, messages := t.TempDir(), numbered(batchMessages+10)
	for i, m := range slices.Backward(messages) {
		put(t, dir, fmt.Sprintf("adt_%d.hl7", i), m)
	}
	r.Before = func(b connector.Batch) error {
		if left := len(contents(dir)); left != len(messages)-len(r.Messages()) {
			t.Errorf("%d files are left with %d messages stored", left, len(r.Messages()))
		}
		return nil
	}
	s := open(dir, &r)
	s.settings.ByName = true
	check(t, s.Drain(t.Context()))
	r.Want(t, messages...)
	wantFiles(t, dir, nil)
	if r.Batches() != 2 || r.Cursors() != 0 {
		t.Errorf("%d batches, %d cursors", r.Batches(), r.Cursors())
	}
}

func TestFileWrittenSlowlyIsOneMessage(t *testing.T) {
	t.Parallel()
	var r ct.Receiver
	dir := filepath.Join(t.TempDir(), "not", "yet")
	ct.Run(t, ct.Must(openSource(SourceSettings{Dir: dir, MinAge: 2 * time.Second}, r.Options("hl7", 1000))))
	message := ct.Message("1", slices.Repeat([]string{"NTE|more"}, 22)...)
	f := ct.Must(os.Create(filepath.Join(dir, "a.hl7")))
	defer f.Close()
	for segment := range strings.SplitAfterSeq(message, "\r") {
		ct.Must(f.WriteString(segment))
		time.Sleep(100 * time.Millisecond)
	}
	ct.Eventually(t, "the file goes", func() bool { return len(contents(dir)) == 0 })
	r.Want(t, message)
}

func TestDrainWaitsForNewAndFutureFiles(t *testing.T) {
	t.Parallel()
	var r ct.Receiver
	dir := t.TempDir()
	put(t, dir, "a", ct.Message("new"))
	check(t, os.Chtimes(put(t, dir, "b", ct.Message("future")), time.Time{}, time.Now().Add(time.Hour)))
	s := open(dir, &r)
	s.settings.MinAge = 200 * time.Millisecond
	check(t, s.Drain(t.Context()))
	r.Want(t, ct.Message("new"), ct.Message("future"))
}

func TestOtherEntriesAreLeftQuietly(t *testing.T) {
	t.Parallel()
	var r ct.Receiver
	dir := t.TempDir()
	left := map[string]string{"a.tmp": "x", "b.hl7.PART": "x", ".hidden": "x", "empty.hl7": "", "Thumbs.db": "x", "desktop.ini": "x", "~$a.csv": "x"}
	for name, content := range left {
		put(t, dir, name, content)
	}
	check(t, os.Mkdir(filepath.Join(dir, "sub"), 0o700))
	check(t, os.Symlink(put(t, filepath.Join(dir, "sub"), "inner.hl7", ct.Message("1")), filepath.Join(dir, "link.hl7")))
	check(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	check(t, open(dir, &r).Drain(t.Context()))
	r.Want(t)
	wantFiles(t, dir, left)
	if r.Log() != "" || len(r.Alarms()) > 0 {
		t.Errorf("log %q, alarms %v", r.Log(), r.Alarms())
	}
}

func TestBatchEnvelope(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"\r", "\n", "\r\n"} {
		for _, count := range []string{"3", "5"} {
			var r ct.Receiver
			dir, messages := t.TempDir(), numbered(3)
			for i := range messages {
				messages[i] = strings.ReplaceAll(messages[i], "\r", end)
			}
			put(t, dir, "Tern.hl7", `FHS|^~\&`, end, `BHS|^~\&`, end, strings.Join(messages, ""), "BTS|", count, end, "FTS|1", end)
			check(t, open(dir, &r).Drain(t.Context()))
			if count == "3" {
				r.Want(t, messages...)
				continue
			}
			r.Want(t)
			alarm := r.Alarms()[connector.AlarmRefused]
			if !strings.Contains(alarm, "BTS") || len(contents(filepath.Join(dir, "refused"))) != 1 || strings.Contains(alarm+r.Log(), "Tern") {
				t.Errorf("alarm %q, log %q", alarm, r.Log())
			}
		}
	}
}

func TestNothingIsTakenOfALongBatchThatIsCutShort(t *testing.T) {
	t.Parallel()
	var r ct.Receiver
	dir, batch := t.TempDir(), "BHS|^~\\&\r"+strings.Join(numbered(3*batchMessages), "")
	put(t, dir, "a", batch[:len(batch)-5])
	check(t, open(dir, &r).Drain(t.Context()))
	r.Want(t)
	wantFiles(t, filepath.Join(dir, "refused"), map[string]string{"a": batch[:len(batch)-5]})
}

func TestFilesAreTakenInTheOrderTheyWereWritten(t *testing.T) {
	t.Parallel()
	var r ct.Receiver
	dir, messages, start := t.TempDir(), numbered(6), time.Now().Add(-time.Hour)
	for i, name := range []string{"z", "adt_8", "adt_9", "adt_10", "adt_11", "a"} {
		second := []time.Duration{0, 1, 1, 1, 1, 2}[i]
		check(t, os.Chtimes(put(t, dir, name, messages[i]), start, start.Add(second*time.Second)))
	}
	check(t, open(dir, &r).Drain(t.Context()))
	r.Want(t, messages...)
}

func TestChainedFoldersKeepTheOrder(t *testing.T) {
	t.Parallel()
	var r ct.Receiver
	dir, messages := t.TempDir(), numbered(30)
	deliveries := ct.Deliveries(messages...)
	for i := range deliveries {
		deliveries[i].Meta = map[string]string{"mrn": fmt.Sprint(1000 - i)}
	}
	sendAll(t, writeWith(t, DestinationSettings{Dir: dir, Name: "{mrn}"}), deliveries...)
	check(t, open(dir, &r).Drain(t.Context()))
	r.Want(t, messages...)
}

func TestPatternPicks(t *testing.T) {
	t.Parallel()
	var r ct.Receiver
	dir := t.TempDir()
	left := map[string]string{"report.pdf": "%PDF", "b.hl7.NEW": "MSH|"}
	for name, content := range left {
		put(t, dir, name, content)
	}
	put(t, dir, "A.HL7", ct.Message("1"))
	s := open(dir, &r)
	s.settings.Patterns = []string{"*.txt", "*.hl7"}
	check(t, s.Drain(t.Context()))
	r.Want(t, ct.Message("1"))
	wantFiles(t, dir, left)
}

func TestScheduledSourceReadsOnlyAtItsTimes(t *testing.T) {
	t.Parallel()
	var often, never ct.Receiver
	for r, schedule := range map[*ct.Receiver]string{&often: "* * * * * *", &never: "@every 24h"} {
		dir := t.TempDir()
		put(t, dir, "a", ct.Message("1"))
		s := open(dir, r)
		s.settings.Schedule = ct.Must(calendar.ParseSchedule(schedule))
		ct.Run(t, s)
	}
	ct.Eventually(t, "the file is taken", func() bool { return len(often.Messages()) == 1 })
	never.Want(t)
}

func TestAFileIsResumedAfterAPartOfABatch(t *testing.T) {
	t.Parallel()
	var r ct.Receiver
	r.Before = func(b connector.Batch) error {
		r.Before = nil
		ct.Must(r.Receive(t.Context(), connector.Batch{Messages: b.Messages[:2], Cursors: b.CursorsAt(0, 2)}))
		return errStopped
	}
	dir := t.TempDir()
	put(t, dir, "a", numbered(3)...)
	if open(dir, &r).Drain(t.Context()) == nil {
		t.Fatal("it did not stop")
	}
	check(t, open(dir, &r).Drain(t.Context()))
	r.Want(t, numbered(3)...)
}

func TestBatchCanBeStoredInParts(t *testing.T) {
	t.Parallel()
	counts := func(cursors []connector.Cursor) (all []int) {
		for _, c := range cursors {
			if !strings.HasSuffix(c.Name, "/content") {
				all = append(all, c.Count)
			}
		}
		return all
	}
	r := ct.Receiver{Before: func(b connector.Batch) error {
		got := fmt.Sprint(counts(b.CursorsAt(0, 2)), counts(b.CursorsAt(2, 4)), counts(b.CursorsAt(4, 5)), b.Source(2), b.Source(3))
		if got != "[2] [3 1] [2]ab" {
			t.Error(got)
		}
		return nil
	}}
	dir := t.TempDir()
	put(t, dir, "a", numbered(3)...)
	put(t, dir, "b", numbered(2)...)
	check(t, open(dir, &r).Drain(t.Context()))
}
