package archive

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

// SameArchive reports whether two headers are of one archive, which may have been rewritten in between.
func (h Header) SameArchive(other Header) bool {
	return h.Channel == other.Channel && h.Step == other.Step && h.Created.Equal(other.Created)
}

// Contradicts reports whether a name is one that NewWriter gave to another archive than the header's.
func (h Header) Contradicts(name string) bool {
	at, own := NamedAt(name)
	return own && (at.UnixMilli() != h.Created.UnixMilli() || !strings.Contains(path.Base(name), "-"+h.Step+"-"))
}

// A stamper is a Store whose listing tells when a file has changed.
type stamper interface {
	// Stamps is List, with a text for each name that changes when the file does.
	Stamps(ctx context.Context) (map[string]string, error)
}

// AllStamped is All, with a text by each name that changes when the file does. It is "" where the store cannot tell.
func AllStamped(ctx context.Context, store Store) (files []File, stamps map[string]string, err error) {
	stamped, ok := store.(stamper)
	if !ok {
		files, err = All(ctx, store)
		return files, nil, err
	}
	stamps, err = stamped.Stamps(ctx)
	return withSuffix(store, slices.Collect(maps.Keys(stamps)), Extension), stamps, err
}

// Stamps implements stamper, by each file's size and time.
func (f folder) Stamps(ctx context.Context) (map[string]string, error) {
	names, err := f.List(ctx)
	stamps := make(map[string]string, len(names))
	for _, name := range names {
		stamps[name] = ""
		if !strings.HasSuffix(name, Extension) {
			continue
		}
		if info, err := os.Stat(f.Locate(name)); err == nil {
			stamps[name] = fmt.Sprintf("%x-%x", info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamps, err
}
