package s3_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/minio/minio-go/v7"

	"ebb/archive"
	"ebb/engine/connection/servertest"
	"ebb/engine/deletion"
	et "ebb/engine/enginetest"
	"ebb/engine/export"
	"ebb/engine/place"
	"ebb/engine/purge"
	"ebb/engine/query"
	"ebb/eventlog/audit"
)

// archiveTwo makes one archive of messages 1 and 2, and then one of message 3.
func (r rig) archiveTwo() {
	r.sweep()
	r.Put("adt", et.ADT(3, "north", "M3"))
	r.Advance(48 * time.Hour)
	r.sweep()
}

func (r rig) wantProblem(code string) {
	r.t.Helper()
	if problems := et.Must(r.Check(r.t.Context())).Problems; len(problems) != 1 || problems[0].Code != code {
		r.t.Errorf("want %s, and the check found %+v", code, problems)
	}
}

func (r rig) wantOverwritten() {
	r.t.Helper()
	r.wantProblem("archive-missing")
	r.wantIncomplete(r.purge("M1"), "missing")
	if len(et.Must(r.VerifyArchives(r.t.Context(), place.ArchivesRequest{})).Problems) != 1 || r.Alarms()["archive-missing"] == "" {
		r.t.Errorf("verify found nothing, or there is no alarm: %v", r.Alarms())
	}
}

// removals returns the archive-delete entries, newest first.
func (r rig) removals() []audit.Entry {
	return et.Must(r.Audit(r.t.Context(), query.AuditRequest{Action: audit.ArchiveDelete})).Entries
}

func (r rig) rekey() (codes []string) {
	r.Write("next.key", et.Must(age.GenerateX25519Identity()).String())
	r.Write("ebb.yaml", "encryption: { keys: [{ id: dev, file: dev.key }, { id: next, file: next.key }], current: next }\n"+
		"limits: { diskReserve: 1MiB }\n"+settings(r.bucket.YAML()))
	for _, problem := range et.Must(r.Rekey(r.t.Context())).Problems {
		codes = append(codes, problem.Code)
	}
	return codes
}

func TestAnArchiveThatIsCopiedOverInAFolderIsMissing(t *testing.T) {
	t.Parallel()
	p := et.New(t, "defaults: { retention: { archive: { dir: old } } }", "adt", et.ADTFields+"retention: 1d").Open()
	p.Put("adt", et.ADT(1, "north", "M1"), et.ADT(2, "north", "M2"))
	p.Advance(48 * time.Hour)
	r := rig{Project: p, t: t}
	r.archiveTwo()
	files := et.Must(filepath.Glob(r.Path("old/adt/*" + archive.Extension)))
	name := "old/adt/" + filepath.Base(files[0])
	first := et.Must(os.ReadFile(files[0]))
	r.Write(name, string(et.Must(os.ReadFile(files[1]))))
	r.sweep()
	r.wantOverwritten()
	if named := et.Must(r.VerifyArchives(t.Context(), place.ArchivesRequest{Files: files[:1]})); len(named.Problems) != 1 {
		t.Errorf("%+v", named)
	}
	r.Write(name, string(first))
	if result := r.purge("M1"); !result.Complete || result.Deleted != 1 {
		t.Errorf("%+v", result.Tally)
	}
}

func TestOldVersionsOfArchives(t *testing.T) {
	t.Parallel()
	server := servertest.NewS3(t)
	archived := func(t *testing.T, name string, kind servertest.BucketKind) rig {
		bucket := server.NewBucket(name, kind)
		r := newRig(t, bucket, bucket.YAML())
		r.archiveTwo()
		return r
	}
	t.Run("one that another archive covers outlasts a sweep, a purge, keep and a rekey", func(t *testing.T) {
		r := archived(t, "covered", servertest.Versioned)
		keys := r.archives()
		et.Must(r.AddHold(t.Context(), deletion.HoldRequest{Selector: patient("M2"), Reason: "a case"}))
		r.bucket.Put(keys[0], r.bucket.Get(keys[1]))
		r.sweep()
		r.wantArchived(1, 2, 3, 3)
		r.wantOverwritten()
		r.wantIncomplete(r.purge("M3"), "old version")
		r.Advance(40 * 24 * time.Hour)
		r.sweep()
		r.rekey()
		r.wantArchived(1, 2, 3)
	})
	t.Run("one that is another archive stays", func(t *testing.T) {
		r := archived(t, "moved", servertest.Versioned)
		keys := r.archives()
		first := r.bucket.Get(keys[0])
		r.bucket.Put(keys[0], r.bucket.Get(keys[1]))
		r.bucket.Put(keys[0], first)
		r.sweep()
		r.wantProblem("archive-old-version")
		r.wantIncomplete(r.purge("M1"), "not Ebb's rewrite")
		r.wantArchived(1, 1, 2, 2, 3, 3)
	})
	t.Run("one that was rewritten goes with an audit entry", func(t *testing.T) {
		r := archived(t, "rewritten", servertest.Versioned)
		key := r.archives()[0]
		before := r.bucket.Get(key)
		r.purge("M1")
		after := r.bucket.Get(key)
		r.bucket.Put(key, before)
		r.bucket.Put(key, after)
		var out bytes.Buffer
		et.Must(0, r.Export(t.Context(), export.Request{Selector: patient("M1"), Reason: "asked"}, &out))
		zipped := et.Must(zip.NewReader(bytes.NewReader(out.Bytes()), int64(out.Len())))
		if manifest := et.Must(fs.ReadFile(zipped, "manifest.json")); !bytes.Contains(manifest, []byte("an old version remains")) {
			t.Errorf("%s", manifest)
		}
		r.sweep()
		r.wantArchived(2, 3)
		if last := r.removals()[0]; last.Detail[place.KeyOldVersions].Int() != 2 {
			t.Errorf("%+v", last)
		}
	})
	t.Run("a locked one is in no entry that says it went", func(t *testing.T) {
		r := archived(t, "locked", servertest.Lockable)
		key := r.archives()[1]
		r.bucket.Lock(key, true)
		r.bucket.Put(key, r.bucket.Get(key))
		r.wantIncomplete(r.purge("M3"), "Object Lock")
		r.sweep()
		if entries := r.removals(); len(entries) > 0 {
			t.Errorf("%+v", entries)
		}
		r.bucket.Lock(r.archives()[0], true)
		if codes := r.rekey(); slices.Contains(codes, "archive-unreadable") || !slices.Contains(codes, "archive-locked") {
			t.Errorf("the rekey found %v", codes)
		}
	})
	t.Run("one that is only hidden is not lost by being forgotten", func(t *testing.T) {
		r := archived(t, "hidden", servertest.Versioned)
		et.Must(0, r.bucket.Client.RemoveObject(t.Context(), r.bucket.Name, r.archives()[0], minio.RemoveObjectOptions{}))
		et.Must(r.ForgetArchive(t.Context(), place.ForgetRequest{Missing: true, Reason: "lost"}))
		r.wantProblem("archive-old-version")
		r.wantIncomplete(r.purge("M1"), "deleted in the bucket")
	})
	t.Run("a misplaced copy is unsearched", func(t *testing.T) {
		r := archived(t, "misplaced", servertest.Plain)
		key := r.archives()[0]
		r.bucket.Put(key+".bak", r.bucket.Get(key))
		r.wantProblem("archive-misplaced")
		r.wantIncomplete(r.purge("M1"), "does not search it")
	})
	t.Run("what cannot be listed is not forgotten", func(t *testing.T) {
		r := archived(t, "refusing", servertest.Plain)
		r.Settings(settings(strings.Replace(r.bucket.YAML(), servertest.Secret, "wrong-secret", 1)))
		result, err := r.ForgetArchive(t.Context(), place.ForgetRequest{Missing: true, Reason: "lost"})
		if !strings.Contains(fmt.Sprint(err), "secretKey is wrong") || len(result.Forgotten) > 0 {
			t.Errorf("%+v, %v", result, err)
		}
	})
}

func TestAPurgeThatStopsAgainAndAgainHasOneReceipt(t *testing.T) {
	t.Parallel()
	bucket := servertest.NewS3(t).NewBucket("media", servertest.Plain)
	var refusing atomic.Bool
	front := bucket.Forbidding(refusing.Load, http.MethodPut)
	r := newRig(t, bucket, strings.Replace(bucket.YAML(), "http://"+bucket.Address(), front.URL, 1))
	r.sweep()
	refusing.Store(true)
	for range 3 {
		if _, err := r.Purge(t.Context(), purge.PurgeRequest{Selector: patient("M1"), Reason: "asked", Yes: true}); err == nil {
			t.Fatal("the purge did not stop")
		}
	}
	if last := r.removals()[0]; last.Outcome == audit.OK {
		t.Errorf("the last entry says that the message went: %+v", last)
	}
	refusing.Store(false)
	r.sweep()
	r.wantArchived(2)
	listed := et.Must(r.Receipts(t.Context()))
	if len(listed.Receipts) != 1 || listed.Receipts[0].Deleted != 1 || !listed.Receipts[0].Complete || listed.Unfinished != 0 {
		t.Errorf("%+v", listed)
	}
}
