package servertest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"ebb/engine/connection/s3"
)

// S3 is a MinIO server.
type S3 struct {
	ownProcess
	Client *minio.Client
}

// NewS3 starts a server with no bucket.
func NewS3(t testing.TB) *S3 {
	t.Helper()
	program := Program(t, "minio")
	s := &S3{ownProcess: newProcess(t)}
	s.Command = []string{program, "server", "--quiet", "--address", s.Address(), "data"}
	s.Env = []string{"MINIO_ROOT_USER=ebb", "MINIO_ROOT_PASSWORD=" + Secret, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CI_CD=on"}
	var err error
	s.Client, err = minio.New(s.Address(), &minio.Options{Creds: credentials.NewStaticV4("ebb", Secret, ""), Region: "us-east-1", MaxRetries: 1})
	must(t, err)
	s.Ready = func() error {
		if err := answers("http://" + s.Address() + "/minio/health/cluster")(); err != nil {
			return err
		}
		_, err := s.Client.ListBuckets(t.Context())
		return err
	}
	s.Start()
	return s
}

// Forbidding starts a proxy for the server. It answers 403 to some methods whenever now returns true.
func (s *S3) Forbidding(now func() bool, methods ...string) *httptest.Server {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Address()})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if now() && slices.Contains(methods, request.Method) {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		proxy.ServeHTTP(w, request)
	}))
	s.t.Cleanup(front.Close)
	return front
}

// BucketKind says what a bucket keeps.
type BucketKind string

// The kinds. A Lockable bucket is versioned too.
const (
	Plain     BucketKind = "plain"
	Versioned BucketKind = "versioned"
	Lockable  BucketKind = "lockable"
)

// Bucket is one bucket on an S3.
type Bucket struct {
	*S3
	Name string
}

// NewBucket makes a bucket.
func (s *S3) NewBucket(name string, kind BucketKind) *Bucket {
	s.t.Helper()
	must(s.t, s.Client.MakeBucket(s.t.Context(), name, minio.MakeBucketOptions{ObjectLocking: kind == Lockable}))
	if kind == Versioned {
		must(s.t, s.Client.EnableVersioning(s.t.Context(), name))
	}
	return &Bucket{s, name}
}

// YAML is the bucket as an entry under `connections`.
func (b *Bucket) YAML() string {
	return fmt.Sprintf(`{ s3: { endpoint: "http://%s", bucket: %s, accessKey: ebb, secretKey: %s } }`, b.Address(), b.Name, Secret)
}

// Settings is the bucket as a connection named media.
func (b *Bucket) Settings() s3.Settings {
	return s3.Settings{Name: "media", Host: b.Address(), Bucket: b.Name, AccessKey: "ebb", SecretKey: Secret, Timeout: 30 * time.Second}
}

// Put stores an object.
func (b *Bucket) Put(key, text string) {
	b.t.Helper()
	_, err := b.Client.PutObject(b.t.Context(), b.Name, key, strings.NewReader(text), int64(len(text)), minio.PutObjectOptions{SendContentMd5: true})
	must(b.t, err)
}

// Get reads an object.
func (b *Bucket) Get(key string) string {
	b.t.Helper()
	object, err := b.Client.GetObject(b.t.Context(), b.Name, key, minio.GetObjectOptions{})
	must(b.t, err)
	defer object.Close()
	text, err := io.ReadAll(object)
	must(b.t, err)
	return string(text)
}

// Versions returns, in order, a key for each version that is stored below a prefix. Delete markers do not count.
func (b *Bucket) Versions(prefix string) (keys []string) {
	b.t.Helper()
	for object := range b.Client.ListObjectsIter(b.t.Context(), b.Name, minio.ListObjectsOptions{Prefix: prefix, Recursive: true, WithVersions: true}) {
		must(b.t, object.Err)
		if !object.IsDeleteMarker {
			keys = append(keys, object.Key)
		}
	}
	return keys
}

// Lock places or lifts Object Lock's legal hold on the current version of an object in a Lockable bucket.
func (b *Bucket) Lock(key string, locked bool) {
	b.t.Helper()
	status := minio.LegalHoldDisabled
	if locked {
		status = minio.LegalHoldEnabled
	}
	must(b.t, b.Client.PutObjectLegalHold(b.t.Context(), b.Name, key, minio.PutObjectLegalHoldOptions{Status: &status}))
}
