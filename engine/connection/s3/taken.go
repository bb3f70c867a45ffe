package s3

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"slices"

	"github.com/minio/minio-go/v7"

	"ebb/engine/connection/filesystem"
)

// Only implements filesystem.Conditional.
func (b *bucket) Only(read filesystem.Info) filesystem.FileSystem { return taken{b, read} }

// taken is a bucket that removes or renames only the object that was read.
type taken struct {
	*bucket
	read filesystem.Info
}

func (t taken) Remove(ctx context.Context, name string) error {
	object, err := t.unchanged(ctx, name)
	if err == nil {
		err = t.removeRead(ctx, object)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (t taken) Rename(ctx context.Context, from, to string) error {
	object, err := t.unchanged(ctx, from)
	if err != nil {
		return err
	}
	if err := t.copyOnce(ctx, object, keyOf(to)); err != nil {
		return err
	}
	return t.removeRead(ctx, object)
}

func (t taken) unchanged(ctx context.Context, name string) (minio.ObjectInfo, error) {
	object, err := t.head(ctx, keyOf(name))
	if err == nil && !infoOf(t.read.Name, object).Same(t.read) {
		err = filesystem.ErrChanged
	}
	return object, err
}

// removeRead is remove for an object that another program wrote: a version with other content stays.
func (b *bucket) removeRead(ctx context.Context, object minio.ObjectInfo) error {
	if object.VersionID == "" {
		return b.deleteIfMatch(ctx, object)
	}
	err := b.removeReadVersions(ctx, object)
	if err == nil || filesystem.IsOutage(err) || errors.Is(err, filesystem.ErrChanged) {
		return err
	}
	return b.deleteIfMatch(ctx, object)
}

func (b *bucket) removeReadVersions(ctx context.Context, object minio.ObjectInfo) error {
	var versions []minio.ObjectInfo
	list := func() error {
		versions = nil
		return b.eachVersion(ctx, object.Key, func(v minio.ObjectInfo) { versions = append(versions, v) })
	}
	unread := func(v minio.ObjectInfo) bool { return !v.IsDeleteMarker && v.ETag != object.ETag }
	if err := list(); err != nil {
		return err
	}
	if len(versions) > 0 && unread(versions[0]) {
		return filesystem.ErrChanged
	}
	if slices.ContainsFunc(versions, unread) {
		// Without a delete marker, an older version would become current and be taken after the one that replaced it.
		if err := b.deleteIfMatch(ctx, object); err != nil {
			return err
		}
		// Where versioning is suspended, the marker has taken over the object's version id.
		if err := list(); err != nil {
			return err
		}
		versions = slices.DeleteFunc(versions, func(v minio.ObjectInfo) bool { return v.IsDeleteMarker || unread(v) })
	}
	for _, v := range slices.Backward(versions) {
		if err := b.removeVersion(ctx, object.Key, v.VersionID); err != nil {
			return err
		}
	}
	return nil
}

// deleteIfMatch is deleteCurrent unless the object has been replaced. Some servers ignore the condition.
func (b *bucket) deleteIfMatch(ctx context.Context, object minio.ObjectInfo) error {
	conditional := context.WithValue(ctx, ifMatchKey{}, object.ETag)
	err := b.client.RemoveObject(conditional, b.settings.Bucket, object.Key, minio.RemoveObjectOptions{})
	if minio.ToErrorResponse(err).StatusCode == http.StatusNotImplemented {
		return b.deleteCurrent(ctx, object.Key)
	}
	return b.explain("DeleteObject", err)
}

type ifMatchKey struct{}

// ifMatchTransport adds the If-Match header, for which the client's RemoveObject has no option. S3 takes it unsigned.
type ifMatchTransport struct{ http.RoundTripper }

func (t ifMatchTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if etag, ok := request.Context().Value(ifMatchKey{}).(string); ok && request.Method == http.MethodDelete {
		request = request.Clone(request.Context())
		request.Header.Set("If-Match", `"`+etag+`"`)
	}
	return t.RoundTripper.RoundTrip(request)
}
