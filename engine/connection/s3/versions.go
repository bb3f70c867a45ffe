package s3

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"ebb/engine/connection/filesystem"
)

// versioned is false only if the server says that the bucket has never kept versions.
func (b *bucket) versioned(ctx context.Context) (bool, error) {
	versioning, err := b.client.GetBucketVersioning(ctx, b.settings.Bucket)
	switch err = b.explain("GetBucketVersioning", err); {
	case err == nil:
		return versioning.Status != "", nil
	case filesystem.IsOutage(err):
		return false, err
	}
	return !errors.Is(err, errors.ErrUnsupported), nil
}

// listBelow visits every version of each object below a folder, with its path from there.
func (b *bucket) listBelow(ctx context.Context, dir string, visit func(name string, object minio.ObjectInfo) error) error {
	versioned, err := b.versioned(ctx)
	if err != nil {
		return err
	}
	options := minio.ListObjectsOptions{Prefix: prefixOf(dir), Recursive: true, WithVersions: versioned}
	return b.list(ctx, options, func(object minio.ObjectInfo) error {
		return visit(strings.TrimPrefix(object.Key, options.Prefix), object)
	})
}

// Walk describes each file by its newest version.
func (b *bucket) Walk(ctx context.Context, dir string, visit func(filesystem.Info) error) error {
	var last string
	return b.listBelow(ctx, dir, func(name string, object minio.ObjectInfo) error {
		if object.IsDeleteMarker || object.Key == last || isFolder(object) {
			return nil
		}
		last = object.Key
		return visit(infoOf(name, object))
	})
}

func isFolder(object minio.ObjectInfo) bool {
	return strings.HasSuffix(object.Key, "/") && object.Size == 0
}

// Markers implements filesystem.Marked.
func (b *bucket) Markers(ctx context.Context, dir string) (names []string, err error) {
	err = b.listBelow(ctx, dir, func(name string, object minio.ObjectInfo) error {
		if isFolder(object) {
			names = append(names, name)
		}
		return nil
	})
	return slices.Compact(names), err
}

func (b *bucket) WithOldVersions(ctx context.Context, dir string) ([]string, error) {
	return b.withOldVersions(ctx, minio.ListObjectsOptions{Prefix: prefixOf(dir)})
}

// withOldVersions names each object by what follows the prefix.
func (b *bucket) withOldVersions(ctx context.Context, options minio.ListObjectsOptions) (names []string, err error) {
	if versioned, err := b.versioned(ctx); !versioned {
		return nil, err
	}
	options.WithVersions = true
	err = b.list(ctx, options, func(object minio.ObjectInfo) error {
		if !object.IsLatest && !object.IsDeleteMarker && !strings.HasSuffix(object.Key, "/") {
			names = append(names, strings.TrimPrefix(object.Key, options.Prefix))
		}
		return nil
	})
	return slices.Compact(names), err
}

func (b *bucket) Erase(ctx context.Context, paths []string) error {
	versioned, err := b.versioned(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, name := range paths {
		group.Go(func() error {
			if versioned {
				return b.removeVersions(ctx, keyOf(name), "")
			}
			return b.deleteCurrent(ctx, keyOf(name))
		})
	}
	return group.Wait()
}

// eachVersion visits the versions and delete markers of a key, from the newest.
func (b *bucket) eachVersion(ctx context.Context, key string, visit func(minio.ObjectInfo)) error {
	options := minio.ListObjectsOptions{Prefix: key, Recursive: true, WithVersions: true, MaxKeys: 100}
	return b.list(ctx, options, func(object minio.ObjectInfo) error {
		if object.Key != key {
			return errEnough // a key sorts before all that start with it
		}
		visit(object)
		return nil
	})
}

// oldVersions returns the ids of a key's versions but the current one, oldest first.
func (b *bucket) oldVersions(ctx context.Context, key string) (versions []string, err error) {
	if versioned, err := b.versioned(ctx); !versioned {
		return nil, err
	}
	err = b.eachVersion(ctx, key, func(object minio.ObjectInfo) {
		if !object.IsLatest && !object.IsDeleteMarker {
			versions = append(versions, object.VersionID)
		}
	})
	slices.Reverse(versions)
	return versions, err
}

// removeVersions removes the versions of a key that are older than one, or with "" all of them. The oldest goes
// first, so that a failure never brings back an old version as the current one.
func (b *bucket) removeVersions(ctx context.Context, key, olderThan string) error {
	var versions []string
	older := olderThan == ""
	err := b.eachVersion(ctx, key, func(object minio.ObjectInfo) {
		if older {
			versions = append(versions, object.VersionID)
		}
		older = older || object.VersionID == olderThan
	})
	if err != nil {
		return err
	}
	for _, version := range slices.Backward(versions) {
		if err := b.removeVersion(ctx, key, version); err != nil {
			return err
		}
	}
	return nil
}

func (b *bucket) removeVersion(ctx context.Context, key, version string) error {
	err := b.client.RemoveObject(ctx, b.settings.Bucket, key, minio.RemoveObjectOptions{VersionID: version})
	return b.explain("DeleteObjectVersion", err)
}
