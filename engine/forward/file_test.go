package forward

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFileResumesFromEveryByte(t *testing.T) {
	s, path := newStore(2), filepath.Join(t.TempDir(), "audit.jsonl")
	want := s.text()
	for n := range len(want) + 1 {
		must(t, os.WriteFile(path, []byte(want[:n]+strings.Repeat("\x00", n%2*50)), 0o600))
		s.cursor.Store(0)
		must(t, drain(t, s, NewFile(path), quick))
		if got := read(path); got != want {
			t.Fatalf("after a crash at byte %d: %q", n, got)
		}
	}
}

func TestFileRepeatsNothingWhenTheCursorIsBehind(t *testing.T) {
	s, path := newStore(2*batchLines+7), filepath.Join(t.TempDir(), "new", "audit.jsonl")
	s.add(strings.Repeat("x", 2*batchBytes))
	s.readOnly.Store(true)
	wantCode(t, drain(t, s, NewFile(path), quick), CodeCursor)
	s.readOnly.Store(false)
	for range 2 {
		s.cursor.Store(0)
		must(t, drain(t, s, NewFile(path), quick))
		if read(path) != s.text() {
			t.Fatal("the file is not the log")
		}
		s.add("")
	}
}

func TestFileKeepsBothHistoriesAfterARestore(t *testing.T) {
	before, after, path := newStore(3), newStore(1), filepath.Join(t.TempDir(), "audit.jsonl")
	after.add("restored")
	must(t, os.WriteFile(path, []byte(before.text()+"a note"), 0o600))
	must(t, drain(t, after, NewFile(path), quick))
	if got := read(path); got != before.text()+"a note\n"+string(after.lines[1])+"\n" {
		t.Errorf("got %s", got)
	}
}

func TestFileRotated(t *testing.T) {
	s, path := newStore(2), filepath.Join(t.TempDir(), "audit.jsonl")
	f, _ := run(t, s, NewFile(path), quick)
	eventually(t, "two entries", func() bool { return f.State().Cursor == 2 })
	must(t, os.Rename(path, path+".1"))
	s.add("")
	eventually(t, "the third", func() bool { return f.State().Cursor == 3 })
	if read(path+".1")+read(path) != s.text() || read(path) == "" {
		t.Errorf("the new file has %q", read(path))
	}
}

func TestFileThatIsNoFile(t *testing.T) {
	dir := t.TempDir()
	pipe := filepath.Join(dir, "pipe")
	must(t, syscall.Mkfifo(pipe, 0o600))
	for _, path := range []string{dir, pipe, filepath.Join(pipe, "below")} {
		wantCode(t, drain(t, newStore(1), NewFile(path), quick), CodeFile)
	}
}
