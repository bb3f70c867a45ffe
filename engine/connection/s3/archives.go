package s3

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"ebb/archive"
	"ebb/engine/connection/filesystem"
)

// nullVersion is the id of an object that was written while its bucket kept no versions.
const nullVersion = "null"

// Archives returns the store of archives in a folder of the bucket.
func (s Settings) Archives(dir string) archive.Versioned { return archives{s, prefixOf(dir)} }

type archives struct {
	settings Settings
	prefix   string
}

func (a archives) Locate(name string) string {
	return strings.TrimSuffix("s3://"+a.settings.Bucket+"/"+a.prefix+name, "/")
}

func (a archives) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	b, err := a.settings.bucket()
	if err != nil {
		return nil, err
	}
	return b.Open(ctx, a.prefix+name)
}

func (a archives) Delete(ctx context.Context, name string) error {
	b, err := a.settings.bucket()
	if err != nil {
		return err
	}
	return b.Erase(ctx, []string{a.prefix + name})
}

// isArchiveName reports whether a name is that of a file in a channel's folder.
func isArchiveName(name string) bool {
	return strings.Count(name, "/") == 1 && !strings.HasSuffix(name, "/")
}

func (a archives) List(ctx context.Context) ([]string, error) {
	stamps, err := a.Stamps(ctx)
	return slices.Sorted(maps.Keys(stamps)), err
}

// Stamps returns the ETag of each file, by its name.
func (a archives) Stamps(ctx context.Context) (map[string]string, error) {
	return a.tagsOf(ctx, isArchiveName)
}

// Walk returns the name of every file, at any depth.
func (a archives) Walk(ctx context.Context) ([]string, error) {
	tags, err := a.tagsOf(ctx, func(string) bool { return true })
	return slices.Sorted(maps.Keys(tags)), err
}

func (a archives) tagsOf(ctx context.Context, wanted func(name string) bool) (map[string]string, error) {
	b, err := a.settings.bucket()
	if err != nil {
		return nil, err
	}
	stamps := map[string]string{}
	err = b.list(ctx, minio.ListObjectsOptions{Prefix: a.prefix, Recursive: true}, func(object minio.ObjectInfo) error {
		if name := strings.TrimPrefix(object.Key, a.prefix); wanted(name) {
			stamps[name] = object.ETag
		}
		return nil
	})
	return stamps, err
}

func (a archives) WithOldVersions(ctx context.Context) ([]string, error) {
	b, err := a.settings.bucket()
	if err != nil {
		return nil, err
	}
	names, err := b.withOldVersions(ctx, minio.ListObjectsOptions{Prefix: a.prefix, Recursive: true})
	return slices.DeleteFunc(names, func(name string) bool { return !isArchiveName(name) }), err
}

func (a archives) head(ctx context.Context, name string) (*bucket, minio.ObjectInfo, error) {
	b, err := a.settings.bucket()
	if err != nil {
		return nil, minio.ObjectInfo{}, err
	}
	object, err := b.head(ctx, a.prefix+name)
	return b, object, err
}

func (a archives) OldVersions(ctx context.Context, name string) ([]string, error) {
	b, err := a.settings.bucket()
	if err != nil {
		return nil, err
	}
	return b.oldVersions(ctx, a.prefix+name)
}

func (a archives) OpenVersion(ctx context.Context, name, version string) (io.ReadCloser, error) {
	b, err := a.settings.bucket()
	if err != nil {
		return nil, err
	}
	r := &reader{ctx: ctx, bucket: b, key: a.prefix + name}
	object, err := r.request(minio.GetObjectOptions{VersionID: version})
	if err != nil {
		return nil, err
	}
	if err := a.lockOn(object); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	r.info = infoOf(name, object)
	return r, nil
}

func (a archives) RemoveVersion(ctx context.Context, name, version string) error {
	b, err := a.settings.bucket()
	if err != nil {
		return err
	}
	return b.removeVersion(ctx, a.prefix+name, version)
}

func (a archives) CheckUnlocked(ctx context.Context, name string) error {
	_, _, err := a.changeable(ctx, name)
	return err
}

// changeable is head for a file that is about to be replaced or deleted.
func (a archives) changeable(ctx context.Context, name string) (*bucket, minio.ObjectInfo, error) {
	b, current, err := a.head(ctx, name)
	if err = cmp.Or(err, a.lockOn(current)); err != nil {
		return b, current, err
	}
	old, err := b.oldVersions(ctx, current.Key)
	if err == nil && len(old) > 0 {
		err = &filesystem.Error{
			Connection: a.settings.Name, Err: errors.Join(archive.ErrLocked, archive.ErrOldVersion),
			Text: "the archive stays as it is while the bucket keeps an old version of it",
		}
	}
	return b, current, err
}

// lockOn sees a lock only if the key may read locks. Otherwise the lock shows when a version is removed.
func (a archives) lockOn(object minio.ObjectInfo) error {
	locked := &filesystem.Error{Connection: a.settings.Name, Err: archive.ErrLocked}
	until, _ := time.Parse(time.RFC3339, object.Metadata.Get("X-Amz-Object-Lock-Retain-Until-Date")) // zero without a lock
	switch {
	case object.Metadata.Get("X-Amz-Object-Lock-Legal-Hold") == "ON":
		locked.Text = "Object Lock keeps the archive under a legal hold"
	case until.After(time.Now()):
		locked.Text = "Object Lock keeps the archive until " + until.UTC().Format(time.RFC3339)
	default:
		return nil
	}
	return locked
}

func (a archives) Put(ctx context.Context, name string) (archive.Draft, error) {
	b, err := a.settings.bucket()
	if err != nil {
		return nil, err
	}
	return &draft{ctx: ctx, bucket: b, key: a.prefix + name}, nil
}

// Replace refuses a locked archive: a new version would only hide the one that must stay.
func (a archives) Replace(ctx context.Context, name string) (archive.Draft, error) {
	b, current, err := a.changeable(ctx, name)
	if err != nil {
		return nil, err
	}
	return &draft{ctx: ctx, bucket: b, key: current.Key, replaces: cmp.Or(current.VersionID, nullVersion)}, nil
}

// draft waits on this machine until it is whole, and goes up in one request. So a stop leaves no parts in the bucket,
// which no listing would show.
type draft struct {
	spool
	ctx      context.Context
	bucket   *bucket
	key      string
	replaces string // the version that it takes the place of, or "" for a new file
}

func (*draft) Close() error                   { return nil }
func (d *draft) Open() (io.ReadCloser, error) { return io.NopCloser(d.reader()), nil }
func (d *draft) Discard() error               { return d.free() }

// Publish destroys the file that it replaces only once the bucket has given back the new one.
func (d *draft) Publish() error {
	defer func() { _ = d.free() }() // the spool is only a temporary copy
	b := d.bucket
	if d.replaces == "" {
		_, err := b.put(d.ctx, d.key, d.reader()) // its writer reads it back
		return err
	}
	if d.replaces == nullVersion {
		// The upload will overwrite the only copy, so another name takes it first.
		trial := d.key + archive.DraftSuffix
		_, err := d.upload(trial)
		if err = cmp.Or(err, b.Erase(d.ctx, []string{trial})); err != nil {
			return err
		}
	}
	version, err := d.upload(d.key)
	if errors.Is(err, errChanged) && version != nullVersion {
		return errors.Join(err, b.removeVersion(d.ctx, d.key, version))
	}
	if err != nil {
		return err
	}
	if versioned, err := b.versioned(d.ctx); !versioned {
		return err
	}
	return b.removeVersions(d.ctx, d.key, version)
}

var errChanged = errors.New("the bucket gave back other bytes than it was given")

// upload stores the draft under a key, and reads it back.
func (d *draft) upload(key string) (version string, err error) {
	if version, err = d.bucket.put(d.ctx, key, d.reader()); err != nil {
		return "", err
	}
	stored, err := d.bucket.Open(d.ctx, key)
	if err != nil {
		return "", err
	}
	defer stored.Close()
	got, want := sha256.New(), sha256.New()
	if _, err = io.Copy(got, stored); err == nil {
		_, err = io.Copy(want, d.reader())
	}
	if err == nil && !bytes.Equal(got.Sum(nil), want.Sum(nil)) {
		err = errChanged
	}
	return cmp.Or(version, nullVersion), err
}
