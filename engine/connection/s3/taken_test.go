package s3_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"

	"ebb/engine/connection/servertest"
	ct "ebb/engine/connector/connectortest"
	"ebb/engine/connector/file"
)

// drainThrough takes the files under in/ through a proxy, where before sees each request and may answer it with a status.
func drainThrough(t *testing.T, bucket *servertest.Bucket, keep bool, before func(*http.Request) int) *ct.Receiver {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: bucket.Address()})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if status := before(request); status != 0 {
			w.WriteHeader(status)
			return
		}
		proxy.ServeHTTP(w, request)
	}))
	defer front.Close()
	remote := bucket.Settings()
	remote.Host = strings.TrimPrefix(front.URL, "http://")
	var r ct.Receiver
	source := ct.Must(file.SourceSettings{Remote: remote, Dir: "in", KeepProcessed: keep}.Open(r.Options("hl7", 1000)))
	for range 2 {
		if err := source.Drain(t.Context()); err != nil || len(r.Alarms()) > 0 {
			t.Fatal(err, r.Alarms())
		}
	}
	return &r
}

func TestASourceDestroysNoObjectThatItHasNotRead(t *testing.T) {
	t.Parallel()
	server := servertest.NewS3(t)
	one, two := ct.Message("1"), ct.Message("2")
	for name, keep := range map[string]bool{"removed": false, "kept": true} {
		for _, kind := range []servertest.BucketKind{servertest.Plain, servertest.Versioned} {
			t.Run(name+"/replaced after the source's check/"+string(kind), func(t *testing.T) {
				bucket := server.NewBucket(name+"-"+string(kind), kind)
				bucket.Put("in/a", one)
				var heads atomic.Int32
				drainThrough(t, bucket, keep, func(request *http.Request) int {
					if request.Method == http.MethodHead && heads.Add(1) == 2 {
						bucket.Put("in/a", two)
					}
					return 0
				}).Want(t, one, two)
			})
		}
		t.Run(name+"/replaced just before the DELETE, on a server that heeds If-Match", func(t *testing.T) {
			bucket := server.NewBucket(name+"-heeding", servertest.Plain)
			bucket.Put("in/a", one)
			replace := sync.OnceFunc(func() { bucket.Put("in/a", two) })
			drainThrough(t, bucket, keep, func(request *http.Request) int {
				if request.Method != http.MethodDelete {
					return 0
				}
				replace()
				now := ct.Must(bucket.Client.StatObject(t.Context(), bucket.Name, "in/a", minio.StatObjectOptions{}))
				if want := request.Header.Get("If-Match"); want != "" && want != `"`+now.ETag+`"` {
					return http.StatusPreconditionFailed
				}
				return 0
			}).Want(t, one, two)
		})
		t.Run(name+"/an earlier version", func(t *testing.T) {
			bucket := server.NewBucket(name+"-earlier", servertest.Versioned)
			bucket.Put("in/a", one)
			bucket.Put("in/a", two)
			drainThrough(t, bucket, keep, func(*http.Request) int { return 0 }).Want(t, two)
			var sums []string
			for v := range bucket.Client.ListObjectsIter(t.Context(), bucket.Name, minio.ListObjectsOptions{Prefix: "in/a", WithVersions: true}) {
				if !v.IsDeleteMarker {
					sums = append(sums, v.ETag)
				}
			}
			bucket.Put("one", one)
			first := ct.Must(bucket.Client.StatObject(t.Context(), bucket.Name, "one", minio.StatObjectOptions{}))
			counted := ct.Must(file.SourceSettings{Remote: bucket.Settings(), Dir: "in"}.OldVersions(t.Context()))
			if !slices.Equal(sums, []string{first.ETag}) || counted != 1 {
				t.Errorf("the versions %q are left, and a purge would count %d", sums, counted)
			}
		})
	}
	t.Run("replaced just before the DELETE, in a versioned bucket", func(t *testing.T) {
		bucket := server.NewBucket("late", servertest.Versioned)
		bucket.Put("in/a", one)
		replace := sync.OnceFunc(func() { bucket.Put("in/a", two) })
		drainThrough(t, bucket, false, func(request *http.Request) int {
			if request.Method == http.MethodDelete {
				replace()
			}
			return 0
		}).Want(t, one, two)
	})
	t.Run("a server that refuses If-Match", func(t *testing.T) {
		bucket := server.NewBucket("refusing", servertest.Plain)
		bucket.Put("in/a", one)
		drainThrough(t, bucket, false, func(request *http.Request) int {
			if request.Method == http.MethodDelete && request.Header.Get("If-Match") != "" {
				return http.StatusNotImplemented
			}
			return 0
		}).Want(t, one)
		if left := bucket.Versions(""); len(left) > 0 {
			t.Errorf("%q are left", left)
		}
	})
}
