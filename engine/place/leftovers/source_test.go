package leftovers_test

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ebb/engine/connection/servertest"
	ct "ebb/engine/connector/connectortest"
	et "ebb/engine/enginetest"
	"ebb/engine/export"
	"ebb/engine/purge"
	"ebb/engine/search"
	"ebb/engine/sweep"
)

// stuckFolder is a source's folder from which no file can be moved until mend is called.
type stuckFolder struct {
	settings, source string
	put              func(name, text string)
	get              func(name string) string
	mend             func()
}

func stuckOnDisk(t *testing.T, settings, connection string) stuckFolder {
	dir := t.TempDir()
	obstacle := filepath.Join(dir, "processed")
	et.Must(0, os.Symlink("nowhere", obstacle))
	return stuckFolder{
		settings: settings, source: connection + "dir: " + dir,
		put:  func(name, text string) { et.Must(0, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) },
		get:  func(name string) string { return string(et.Must(os.ReadFile(filepath.Join(dir, name)))) },
		mend: func() { et.Must(0, os.Remove(obstacle)) },
	}
}

func stuckInBucket(t *testing.T) stuckFolder {
	bucket := servertest.NewS3(t).NewBucket("media", servertest.Plain)
	var mended atomic.Bool
	front := bucket.Forbidding(func() bool { return !mended.Load() }, http.MethodPut, http.MethodDelete)
	return stuckFolder{
		settings: "connections: { far: " + strings.Replace(bucket.YAML(), "http://"+bucket.Address(), front.URL, 1) + " }",
		source:   "connection: far, dir: in",
		put:      func(name, text string) { bucket.Put("in/"+name, text) },
		get:      func(name string) string { return bucket.Get("in/" + name) },
		mend:     func() { mended.Store(true) },
	}
}

func TestAPurgeWaitsForAFileThatItsSourceCannotRemove(t *testing.T) {
	t.Parallel()
	patient := func(mrn string) search.Selector {
		return search.Selector{Where: search.Where{{Field: "mrn", Value: mrn}}}
	}
	for name, stuck := range map[string]func(*testing.T) stuckFolder{
		"local": func(t *testing.T) stuckFolder { return stuckOnDisk(t, "", "") },
		"sftp": func(t *testing.T) stuckFolder {
			return stuckOnDisk(t, "connections: { far: "+servertest.NewSFTP(t).YAML()+" }", "connection: far, ")
		},
		"s3": stuckInBucket,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder := stuck(t)
			folder.put("a.hl7", et.ADT(1, "north", "M1")+et.ADT(2, "north", "M2")+et.ADT(3, "north", "M3"))
			p := et.New(t, folder.settings, "adt",
				et.ADTFields+"source: { file: { "+folder.source+", minAge: 0s, every: 1s, keepProcessed: true } }")
			p.Advance(-time.Hour) // so that the file is set aside long after the purges began
			p.Start()
			ct.Eventually(t, "the alarm", func() bool { return p.Alarms()["source-unremovable"] != "" })
			purged := func(s search.Selector) purge.PurgeResult {
				return et.Must(p.Purge(t.Context(), purge.PurgeRequest{Selector: s, Reason: "asked", Yes: true, IncludePending: true}))
			}
			wantOpen := func(s search.Selector) {
				t.Helper()
				if r := purged(s); r.Complete || !r.Unfinished || r.Failed != 1 {
					t.Errorf("%+v gave %+v", s, r)
				}
			}
			wantOpen(patient("M1"))
			p.Close()
			p.Open()
			wantOpen(search.Selector{Message: 2})
			wantOpen(search.Selector{Message: 2}) // its row has gone
			folder.put("b.hl7", et.ADT(4, "north", "M1"))
			folder.put("c.hl7", "not a message")
			if r := purged(patient("M9")); !r.Complete {
				t.Errorf("with no match: %+v", r)
			}

			var out bytes.Buffer
			et.Must(0, p.Export(t.Context(), export.Request{Selector: patient("M1"), Reason: "asked"}, &out))
			zipped := et.Must(zip.NewReader(bytes.NewReader(out.Bytes()), int64(out.Len())))
			if lines, _ := fs.ReadFile(zipped, "sources/adt/source.ndjson"); bytes.Count(lines, []byte("\n")) != 1 {
				t.Errorf("the export has %q", lines)
			}
			unfinished := func() int {
				et.Must(p.Retention(t.Context(), sweep.RetentionRequest{}))
				return et.Must(p.Receipts(t.Context())).Unfinished
			}
			if n := unfinished(); n != 2 {
				t.Errorf("%d purges are open while the file stays", n)
			}

			p.Close()
			folder.mend()
			p.Advance(2 * time.Hour)
			p.Start()
			ct.Eventually(t, "the purges end", func() bool { return unfinished() == 0 })
			if left := folder.get("processed/a.hl7"); left != et.ADT(3, "north", "M3") {
				t.Errorf("the file that was set aside has %q", left)
			}
		})
	}
}
