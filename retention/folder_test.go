package retention_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "ebb/retention"
)

// put makes files of four bytes, modified that many days ago.
func put(dir string, days int, names ...string) {
	for _, name := range names {
		path, at := filepath.Join(dir, name), now.AddDate(0, 0, -days)
		must(0, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte("data"), 0o600), os.Chtimes(path, at, at)))
	}
}

func wantLeft(t *testing.T, dir, want string) {
	t.Helper()
	var names []string
	must(0, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			names = append(names, must(filepath.Rel(dir, path)))
		}
		return err
	}))
	if got := strings.Join(names, " "); got != want {
		t.Errorf("left %q, want %q", got, want)
	}
}

// gate holds the tenant "held", and notes the batches that it lets through.
func gate(audited *[]FileBatch, beforeRemove func() error) FileGate {
	return func(_ context.Context, batch FileBatch, remove func()) (bool, error) {
		if batch.Tenant == "held" || batch.DryRun {
			return batch.Tenant == "held", nil
		}
		if err := beforeRemove(); err != nil {
			return false, err
		}
		*audited = append(*audited, batch)
		remove()
		return false, nil
	}
}

func nothing() error { return nil }

func TestFolderSweep(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	put(outside, 100, "old")
	put(dir, 8, "top", "held/old", "b/deep/er/old")
	put(dir, 6, "b/new")
	for i := range 501 {
		put(dir, 9, fmt.Sprint("a/", i))
	}
	must(0, errors.Join(os.Symlink(outside, dir+"/b/out"), os.Symlink("../held", dir+"/b/in"), os.Symlink(outside+"/old", dir+"/link")))
	folder := Folder{Name: "cache", Dir: dir, After: Week, TenantDirs: true}
	if got := must(folder.Survey(t.Context(), now)); got != (FolderSurvey{Files: 505, Bytes: 2020, Overdue: 504, Oldest: now.AddDate(0, 0, -9)}) {
		t.Errorf("%+v", got)
	}

	var audited []FileBatch
	for _, dryRun := range []bool{true, false} {
		report := must(Sweep(t.Context(), nil, Options{Now: now, DryRun: dryRun, FileGate: gate(&audited, nothing),
			Folders: []Folder{folder, {Name: "absent", Dir: dir + "/absent", After: Day}, {Name: "kept", Dir: outside, After: Forever}}}))
		if got := report.Line(); got != "retention: purged cache_files=503 absent_files=0 kept_files=0 held=1 errors=0" || report.Files != 503 {
			t.Error(got)
		}
	}
	if want := []FileBatch{{"cache", "a", 500, false}, {"cache", "a", 1, false}, {"cache", "b", 1, false}, {"cache", "", 1, false}}; !slices.Equal(audited, want) {
		t.Errorf("audited %+v", audited)
	}
	wantLeft(t, dir, "b/in b/new b/out held/old link")
	wantLeft(t, outside, "old")
}

func TestAFileIsLookedAtAgainBeforeItGoes(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(dir string) error
		left      string
		skipped   string
	}{
		"written to":      {func(dir string) error { put(dir, 0, "a/1"); return nil }, "a/1 held/1", ""},
		"the audit fails": {func(string) error { return errors.New("disk") }, "a/1 a/2 held/1", CodeFolder},
		"a link to what is held": {func(dir string) error {
			return errors.Join(os.RemoveAll(dir+"/a"), os.Symlink("held", dir+"/a"))
		}, "a held/1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			put(dir, 8, "a/1", "a/2", "held/1")
			report := must(Sweep(t.Context(), nil, Options{Now: now, Folders: []Folder{{Name: "cache", Dir: dir, After: Week, TenantDirs: true}},
				FileGate: gate(new([]FileBatch), func() error { return c.meanwhile(dir) })}))
			if got := report.Folders[0].Skipped; got != c.skipped {
				t.Errorf("skipped is %q", got)
			}
			wantLeft(t, dir, c.left)
		})
	}
}

func TestAFailureNamesNoFile(t *testing.T) {
	dir, r := t.TempDir(), newRig(t)
	put(dir, 8, "mrn123/mrn456")
	r.Folders = []Folder{{Name: "cache", Dir: dir, After: Week}}
	r.FileGate = gate(new([]FileBatch), func() error {
		return errors.Join(os.RemoveAll(dir+"/mrn123"), os.WriteFile(dir+"/mrn123", nil, 0o600))
	})
	if report := r.sweep(); report.Failed != 1 || !strings.Contains(r.log.String(), "not a directory") || strings.Contains(r.log.String(), "mrn") {
		t.Errorf("%d failed, and the log has %s", report.Failed, &r.log)
	}
}

func TestPurgeTenant(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	put(outside, 0, "file")
	put(dir, 0, "a/new", "a/chat/new", "ab/new", "held/new", "top")
	must(0, errors.Join(os.Symlink(outside, dir+"/a/link"), os.Symlink(outside, dir+"/linked")))
	folder := Folder{Name: "cache", Dir: dir, After: Forever, TenantDirs: true}
	purge := func(tenant string, dryRun bool) FolderReport {
		return must(folder.PurgeTenant(t.Context(), tenant, Options{DryRun: dryRun, FileGate: gate(new([]FileBatch), nothing)}))
	}
	for _, tenant := range []string{"", ".", "..", "a/chat", "A", "top", "../" + filepath.Base(outside)} {
		if got := purge(tenant, false); got != (FolderReport{Name: "cache"}) {
			t.Errorf("tenant %q: %+v", tenant, got)
		}
	}
	if held, linked := purge("held", false), purge("linked", false); held.Held != 1 || linked.Skipped != CodeFolder {
		t.Errorf("%+v, %+v", held, linked)
	}
	if preview, done := purge("a", true), purge("a", false); preview != done || done.Files != 3 {
		t.Errorf("the preview was %+v, the purge %+v", preview, done)
	}
	if _, err := os.Stat(dir + "/a"); !errors.Is(err, fs.ErrNotExist) {
		t.Error("the tenant's subfolder is left")
	}
	folder.TenantDirs = false
	purge("ab", false)
	wantLeft(t, dir, "ab/new held/new linked top")
	wantLeft(t, outside, "file")
}
