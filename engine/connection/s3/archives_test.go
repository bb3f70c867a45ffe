package s3_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/minio/minio-go/v7"

	"ebb/archive"
	"ebb/engine/connection/servertest"
	"ebb/engine/connector/connectortest"
	"ebb/engine/deletion"
	et "ebb/engine/enginetest"
	"ebb/engine/place"
	"ebb/engine/purge"
	"ebb/engine/search"
	"ebb/engine/sweep"
	"ebb/retention"
)

type rig struct {
	*et.Project
	t      *testing.T
	bucket *servertest.Bucket
}

func settings(connection string) string {
	return "connections: { media: " + connection + " }\ndefaults: { retention: { archive: { connection: media, dir: old/, keep: 30d } } }"
}

// newRig has messages 1 and 2, of the patients M1 and M2, which are due.
func newRig(t *testing.T, bucket *servertest.Bucket, connection string) rig {
	p := et.New(t, settings(connection), "adt", et.ADTFields+"retention: 1d").Open()
	p.Put("adt", et.ADT(1, "north", "M1"), et.ADT(2, "north", "M2"))
	p.Advance(48 * time.Hour)
	return rig{p, t, bucket}
}

func (r rig) sweep() retention.Report {
	return et.Must(r.Retention(r.t.Context(), sweep.RetentionRequest{}))
}

func patient(mrn string) search.Selector {
	return search.Selector{Where: search.Where{{Field: "mrn", Value: mrn}}}
}

func (r rig) purge(mrn string) purge.PurgeResult {
	return et.Must(r.Purge(r.t.Context(), purge.PurgeRequest{Selector: patient(mrn), Reason: "asked", Yes: true}))
}

// archives has a key for each version of each archive.
func (r rig) archives() []string {
	return slices.DeleteFunc(r.bucket.Versions("old/adt/"), func(key string) bool { return !strings.Contains(key, archive.Extension) })
}

// wantArchived reads every version of every archive.
func (r rig) wantArchived(want ...uint64) {
	r.t.Helper()
	var ids []uint64
	ctx, b := r.t.Context(), r.bucket
	for object := range b.Client.ListObjectsIter(ctx, b.Name, minio.ListObjectsOptions{Prefix: "old/adt/", Recursive: true, WithVersions: true}) {
		if object.IsDeleteMarker {
			continue
		}
		r.Write("fetched/adt/file", string(et.Must(io.ReadAll(et.Must(b.Client.GetObject(ctx, b.Name, object.Key, minio.GetObjectOptions{VersionID: object.VersionID}))))))
		for row, err := range archive.Scan(r.Path("fetched/adt/file"), []archive.Key{{Identity: r.Key}}, archive.Whole) {
			if err != nil {
				r.t.Fatal(err)
			}
			ids = append(ids, row.ID)
		}
	}
	if slices.Sort(ids); !slices.Equal(ids, want) {
		r.t.Fatalf("the bucket has %v, want %v", ids, want)
	}
}

func (r rig) wantStored(n int) {
	r.t.Helper()
	if got := r.Count(search.Filter{}); got != n {
		r.t.Fatalf("%d messages are stored, want %d\n%s", got, n, &r.Log)
	}
}

func (r rig) wantIncomplete(result purge.PurgeResult, cause string) {
	r.t.Helper()
	if said := fmt.Sprintf("%+v", result.Places); result.Complete || !strings.Contains(said, cause) {
		r.t.Errorf("want %q in an incomplete receipt: %s", cause, said)
	}
}

func TestArchivesInABucket(t *testing.T) {
	t.Parallel()
	server := servertest.NewS3(t)
	archived := func(t *testing.T, name string, kind servertest.BucketKind) rig {
		bucket := server.NewBucket(name, kind)
		r := newRig(t, bucket, bucket.YAML())
		r.sweep()
		r.wantStored(0)
		r.wantArchived(1, 2)
		return r
	}
	for _, kind := range []servertest.BucketKind{servertest.Plain, servertest.Versioned} {
		t.Run(string(kind), func(t *testing.T) {
			r, ctx := archived(t, string(kind), kind), t.Context()
			if result := r.purge("M1"); !result.Complete || result.ArchivesRewritten != 1 {
				t.Errorf("%+v", result)
			}
			r.wantArchived(2)

			next := et.Must(age.GenerateX25519Identity())
			r.Write("next.key", next.String())
			r.Write("ebb.yaml", "encryption: { keys: [{ id: dev, file: dev.key }, { id: next, file: next.key }], current: next }\n"+
				"limits: { diskReserve: 1MiB }\n"+settings(r.bucket.YAML()))
			if rekeyed := et.Must(r.Rekey(ctx)); rekeyed.Archives != 1 || !slices.Equal(rekeyed.Unneeded, []string{"dev"}) {
				t.Errorf("%+v", rekeyed)
			}
			r.Key = next
			r.wantArchived(2)

			listed := et.Must(r.VerifyArchives(ctx, place.ArchivesRequest{}))
			location := "s3://" + r.bucket.Name + "/" + r.archives()[0]
			if !strings.Contains(fmt.Sprint(listed.Archives), location) || len(listed.Problems) != 0 {
				t.Errorf("%+v", listed)
			}
			et.Must(r.RestoreArchive(ctx, place.ArchiveRequest{File: location}))
			r.wantStored(1)

			hold := et.Must(r.AddHold(ctx, deletion.HoldRequest{Selector: patient("M2"), Reason: "a case"}))
			r.Advance(40 * 24 * time.Hour)
			r.sweep()
			r.wantArchived(2)
			et.Must(r.ReleaseHold(ctx, deletion.ReleaseRequest{ID: hold.ID, Reason: "closed"}))
			r.sweep()
			r.wantArchived()
			if alarms := r.Alarms(); len(alarms) != 0 {
				t.Errorf("%v", alarms)
			}
		})
	}
	t.Run("Object Lock", func(t *testing.T) {
		r := archived(t, "locked", servertest.Lockable)
		key := r.archives()[0]
		r.bucket.Lock(key, true)
		for range 2 {
			result := r.purge("M1")
			if r.wantIncomplete(result, "Object Lock"); result.Deleted != 0 || result.Failed != 1 {
				t.Errorf("%+v", result.Tally)
			}
		}
		r.wantArchived(1, 2)
		r.bucket.Lock(key, false)
		if result := r.purge("M1"); !result.Complete {
			t.Errorf("%+v", result.Places)
		}
		r.wantArchived(2)

		// As a stop between the upload and the removal of the old version would leave it.
		r.bucket.Lock(key, true)
		r.bucket.Put(key, r.bucket.Get(key))
		r.wantIncomplete(r.purge("M1"), "Object Lock")
	})
	t.Run("an old version goes only behind a whole one", func(t *testing.T) {
		r := archived(t, "overwritten", servertest.Versioned)
		key := r.archives()[0]
		whole := r.bucket.Get(key)
		r.bucket.Put(key, whole[:len(whole)-1])
		if r.wantIncomplete(r.purge("M3"), "old version"); len(r.archives()) != 2 {
			t.Fatal("the only whole version is gone")
		}
		r.bucket.Put(key, whole)
		if problems := et.Must(r.Check(t.Context())).Problems; len(problems) != 1 || problems[0].Code != "archive-old-version" {
			t.Errorf("the check found %+v", problems)
		}
		if result := r.purge("M3"); !result.Complete {
			t.Errorf("%+v", result.Places)
		}
		r.wantArchived(1, 2)

		if err := r.bucket.Client.RemoveObject(t.Context(), r.bucket.Name, key, minio.RemoveObjectOptions{}); err != nil {
			t.Fatal(err)
		}
		r.wantIncomplete(r.purge("M1"), "missing")
		r.wantArchived(1, 2)
	})
	t.Run("another bucket is not taken for an empty one", func(t *testing.T) {
		r := archived(t, "first", servertest.Plain)
		r.Settings(settings(server.NewBucket("second", servertest.Plain).YAML()))
		r.wantIncomplete(r.purge("M1"), "missing")
	})
	t.Run("an archive that leaves the files stays in force", func(t *testing.T) {
		r := archived(t, "carried", servertest.Plain)
		r.Put("adt", et.ADT(3, "north", "M3"))
		r.Advance(48 * time.Hour)
		r.Settings("")
		r.sweep()
		r.wantStored(1)
		r.Settings("connections: { media: " + r.bucket.YAML() + " }")
		r.sweep()
		r.wantArchived(1, 2, 3)
	})
	t.Run("a large archive", func(t *testing.T) {
		store := server.NewBucket("large", servertest.Plain).Settings().Archives(".")
		data := make([]byte, 17<<20)
		rand.Read(data)
		if err := archive.Put(t.Context(), store, "adt/file", data); err != nil {
			t.Fatal(err)
		}
		stored := et.Must(store.Open(t.Context(), "adt/file"))
		defer stored.Close()
		if !bytes.Equal(et.Must(io.ReadAll(stored)), data) {
			t.Error("it reads back otherwise")
		}
	})
}

func TestAFailingBucketLosesNothing(t *testing.T) {
	t.Parallel()
	bucket := servertest.NewS3(t).NewBucket("media", servertest.Plain)
	var full, garbling atomic.Bool
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: bucket.Address()})
	proxy.ModifyResponse = func(response *http.Response) error {
		if garbling.Load() && response.Request.Method == http.MethodGet && strings.Contains(response.Request.URL.Path, "/adt/") {
			body := et.Must(io.ReadAll(response.Body))
			body[len(body)-1]++
			response.Body = io.NopCloser(bytes.NewReader(body))
		}
		return nil
	}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if full.Load() && request.Method == http.MethodPut {
			w.WriteHeader(http.StatusInsufficientStorage)
			fmt.Fprint(w, "<Error><Code>XMinioStorageFull</Code></Error>")
			return
		}
		proxy.ServeHTTP(w, request)
	}))
	defer front.Close()
	r := newRig(t, bucket, strings.Replace(bucket.YAML(), "http://"+bucket.Address(), front.URL, 1))

	for cause, fault := range map[string]*atomic.Bool{"is full": &full, "use another copy": &garbling} {
		fault.Store(true)
		r.sweep()
		r.wantStored(2)
		if said := fmt.Sprint(r.Alarms()); !strings.Contains(said, cause) {
			t.Errorf("%q is in no alarm: %s", cause, said)
		}
		fault.Store(false)
	}
	r.wantArchived()

	r.Settings(settings(bucket.YAML()))
	bucket.Kill()
	r.sweep()
	r.wantStored(2)
	connectortest.Eventually(t, "the alarm", func() bool { return strings.Contains(r.Alarms()["archive-unreachable"], "connection refused") })
	r.wantIncomplete(r.purge("M3"), "could not be listed")
	bucket.Start()
	r.sweep()
	r.wantArchived(1, 2)
	if strings.Contains(r.Log.String(), servertest.Secret) {
		t.Errorf("the secret is in the log:\n%s", &r.Log)
	}

	// A rewrite that does not read back leaves the old file.
	store := bucket.Settings()
	store.Host = strings.TrimPrefix(front.URL, "http://")
	draft := et.Must(store.Archives("old").Replace(t.Context(), strings.TrimPrefix(r.archives()[0], "old/")))
	et.Must(draft.Write([]byte("new")))
	garbling.Store(true)
	if err := draft.Publish(); err == nil {
		t.Error("it was published")
	}
	r.wantArchived(1, 2)
}

// BenchmarkArchivingSweep archives and deletes messages of 1 KB, to a local folder and to a bucket on loopback.
func BenchmarkArchivingSweep(b *testing.B) {
	const messages = 20_000
	bucket := servertest.NewS3(b).NewBucket("media", servertest.Plain)
	for _, name := range []string{"folder", "bucket"} {
		b.Run(name, func(b *testing.B) {
			text := "defaults: { retention: { archive: { dir: old } } }"
			if name == "bucket" {
				text = strings.Replace(settings(bucket.YAML()), ", keep: 30d", "", 1)
			}
			for b.Loop() {
				b.StopTimer()
				p := et.New(b, strings.Replace(text, "old/", rand.Text(), 1), "adt", et.ADTFields+"retention: 1d").Open()
				var file strings.Builder
				for n := range messages {
					file.WriteString(et.ADT(n, "north", fmt.Sprint("M", n)) + "NTE|1||")
					for range 34 {
						file.WriteString(rand.Text())
					}
					file.WriteString("\r")
					if n%1000 == 999 {
						p.Put("adt", file.String())
						file.Reset()
					}
				}
				p.Advance(48 * time.Hour)
				b.StartTimer()
				if report := et.Must(p.Retention(b.Context(), sweep.RetentionRequest{})); report.Archived != messages {
					b.Fatalf("%+v", report)
				}
				b.StopTimer()
				p.Close()
				b.StartTimer()
			}
			b.ReportMetric(float64(b.N*messages)/b.Elapsed().Seconds(), "messages/s")
		})
	}
}
