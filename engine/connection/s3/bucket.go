package s3

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"mime"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"ebb/engine/connection/filesystem"
)

// partSize is the most of a file of unknown length that is held in memory.
const partSize = 16 << 20

// bucket is a filesystem.Server. Folders are only the starts of keys, so each exists as long as the bucket does.
type bucket struct {
	settings Settings
	client   *minio.Client
}

func keyOf(path string) string { return strings.TrimPrefix(strings.TrimPrefix(path, "/"), "./") }

func prefixOf(dir string) string {
	dir = keyOf(path.Clean(dir))
	if dir != "" && dir != "." {
		return dir + "/"
	}
	return ""
}

// infoOf keeps apart the fraction of a second, which a listing has and an object's headers lack.
func infoOf(name string, object minio.ObjectInfo) filesystem.Info {
	return filesystem.Info{
		Name: name, Size: object.Size, Version: object.ETag,
		Modified: object.LastModified.Truncate(time.Second).UnixNano(), Fraction: int64(object.LastModified.Nanosecond()),
	}
}

// errEnough ends a listing early.
var errEnough = errors.New("enough is listed")

// list visits page after page, in the order of the keys and then from the newest version.
func (b *bucket) list(ctx context.Context, options minio.ListObjectsOptions, visit func(minio.ObjectInfo) error) error {
	action := "ListBucket"
	if options.WithVersions {
		action = "ListBucketVersions"
	}
	options.FetchOwner = new(false)
	for object := range b.client.ListObjectsIter(ctx, b.settings.Bucket, options) {
		if object.Err != nil {
			return b.explain(action, object.Err)
		}
		if err := visit(object); errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err() // the client ends a listing without a word when its context ends
}

func (b *bucket) List(ctx context.Context, dir string) (files []filesystem.Info, err error) {
	prefix := prefixOf(dir)
	err = b.list(ctx, minio.ListObjectsOptions{Prefix: prefix}, func(object minio.ObjectInfo) error {
		if !strings.HasSuffix(object.Key, "/") {
			files = append(files, infoOf(strings.TrimPrefix(object.Key, prefix), object))
		}
		return nil
	})
	return files, err
}

func (b *bucket) head(ctx context.Context, key string) (minio.ObjectInfo, error) {
	object, err := b.client.StatObject(ctx, b.settings.Bucket, key, minio.StatObjectOptions{})
	return object, b.explain("GetObject", err)
}

func (b *bucket) Stat(ctx context.Context, name string) (filesystem.Info, error) {
	object, err := b.head(ctx, keyOf(name))
	return infoOf(path.Base(name), object), err
}

func (b *bucket) Open(ctx context.Context, name string) (filesystem.File, error) {
	r := &reader{ctx: ctx, bucket: b, key: keyOf(name)}
	object, err := r.request(minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	r.info = infoOf(path.Base(name), object)
	return r, nil
}

func (b *bucket) Write(ctx context.Context, dir string, files []filesystem.NewFile) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, file := range files {
		group.Go(func() error { return b.write(ctx, prefixOf(dir)+file.Name, file.Body) })
	}
	return group.Wait()
}

func (b *bucket) write(ctx context.Context, key string, body io.Reader) error {
	start, err := io.ReadAll(io.LimitReader(body, partSize))
	if err != nil {
		return err
	}
	if len(start) < partSize {
		_, err = b.put(ctx, key, bytes.NewReader(start))
		return err
	}
	_ = b.client.RemoveIncompleteUpload(ctx, b.settings.Bucket, key) // the parts that a stop left only take room
	_, err = b.client.PutObject(ctx, b.settings.Bucket, key, io.MultiReader(bytes.NewReader(start), body), -1,
		minio.PutObjectOptions{PartSize: partSize, SendContentMd5: true})
	return b.explain("PutObject", err)
}

// put stores an object in one request, with the checksum by which the server refuses one that was damaged on the way.
func (b *bucket) put(ctx context.Context, key string, body io.ReadSeeker) (version string, err error) {
	sum := md5.New()
	size, err := io.Copy(sum, body)
	if err == nil {
		_, err = body.Seek(0, io.SeekStart)
	}
	if err != nil {
		return "", err
	}
	stored, err := minio.Core{Client: b.client}.PutObject(ctx, b.settings.Bucket, key, body, size,
		base64.StdEncoding.EncodeToString(sum.Sum(nil)), "", minio.PutObjectOptions{DisableContentSha256: true})
	return stored.VersionID, b.explain("PutObject", err)
}

// copyOf is the metadata by which a copy names its original.
const copyOf = "Ebb-Copy-Of"

// Rename copies and then removes. After a stop between the two, it knows the copy and only removes.
func (b *bucket) Rename(ctx context.Context, from, to string) error {
	original, err := b.head(ctx, keyOf(from))
	if err != nil {
		return err
	}
	if err := b.copyOnce(ctx, original, keyOf(to)); err != nil {
		return err
	}
	return b.remove(ctx, original)
}

// copyOnce does nothing if the copy is there already, and fails with fs.ErrExist if another object is.
func (b *bucket) copyOnce(ctx context.Context, original minio.ObjectInfo, to string) error {
	sum := sha256.Sum256(fmt.Append(nil, original.Key, original.ETag, original.LastModified.Unix()))
	origin := hex.EncodeToString(sum[:16])
	switch existing, err := b.head(ctx, to); {
	case errors.Is(err, fs.ErrNotExist):
		return b.copy(ctx, original, to, origin)
	case err != nil:
		return err
	case existing.UserMetadata[copyOf] != origin:
		return fs.ErrExist
	}
	return nil
}

func (b *bucket) copy(ctx context.Context, original minio.ObjectInfo, to, origin string) error {
	metadata := map[string]string{}
	maps.Copy(metadata, original.UserMetadata)
	metadata[copyOf] = origin
	_, err := b.client.CopyObject(ctx,
		minio.CopyDestOptions{
			Bucket: b.settings.Bucket, Object: to, ReplaceMetadata: true, UserMetadata: metadata,
			ContentType: mime.TypeByExtension(path.Ext(to)),
		},
		minio.CopySrcOptions{Bucket: b.settings.Bucket, Object: original.Key, MatchETag: original.ETag})
	return b.explain("PutObject", err)
}

func (b *bucket) Remove(ctx context.Context, name string) error {
	object, err := b.head(ctx, keyOf(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return b.remove(ctx, object)
}

// remove takes away an object and the versions before it. One that has been written since stays.
// If a lock or the key's rights forbid that, the object becomes an old version.
func (b *bucket) remove(ctx context.Context, object minio.ObjectInfo) error {
	if object.VersionID == "" {
		return b.deleteCurrent(ctx, object.Key)
	}
	err := b.removeVersions(ctx, object.Key, object.VersionID)
	if err == nil {
		err = b.removeVersion(ctx, object.Key, object.VersionID)
	}
	if err == nil || filesystem.IsOutage(err) {
		return err
	}
	return b.deleteCurrent(ctx, object.Key)
}

// deleteCurrent only hides an object in a versioned bucket.
func (b *bucket) deleteCurrent(ctx context.Context, key string) error {
	return b.explain("DeleteObject", b.client.RemoveObject(ctx, b.settings.Bucket, key, minio.RemoveObjectOptions{}))
}

func (*bucket) MkdirAll(context.Context, string) error { return nil }

// Sync only looks for the bucket: a write is durable once it is answered.
func (b *bucket) Sync(ctx context.Context, dir string) error {
	options := minio.ListObjectsOptions{Prefix: prefixOf(dir), MaxKeys: 1}
	return b.list(ctx, options, func(minio.ObjectInfo) error { return errEnough })
}

// Close leaves the connections to the bucket's other users. They close by themselves when idle.
func (*bucket) Close() error { return nil }
