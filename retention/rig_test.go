package retention_test

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"filippo.io/age"

	"ebb/archive"
	. "ebb/retention"
	"ebb/retention/memstore"
)

var (
	now   = time.Date(2026, 6, 1, 7, 40, 48, 263e6, time.UTC)
	block = Rule{Block: true, Content: Week, Metadata: 90 * Day, Failed: 180 * Day}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is a store with an archive, whose calls a test can step into.
type rig struct {
	memstore.Store
	Options
	key      archive.Key
	lock     sync.Mutex
	log      strings.Builder
	files    []ArchivedFile
	onRow    func(archive.Row) error
	onAudit  func(ArchivedFile) error
	onExpiry func(*Expiry) (Applied, error)
}

func newRig(t testing.TB) *rig {
	r := &rig{key: archive.Key{ID: "k", Identity: must(age.GenerateX25519Identity())}}
	r.Options = Options{
		Channels: []Channel{{Name: "a", Rule: block}, {Name: "b", Rule: block}},
		Now:      now, Lock: &r.lock, Log: slog.New(slog.NewTextHandler(&r.log, nil)),
		Archive: &Archive{Dir: t.TempDir(), Key: func() archive.Key { return r.key }, Archived: func(_ context.Context, f ArchivedFile) error {
			if r.lock.TryLock() {
				t.Fatal("a batch ran without the lock")
			}
			r.files = append(r.files, f)
			if r.onAudit != nil {
				return r.onAudit(f)
			}
			return nil
		}},
	}
	return r
}

func (r *rig) add(n int, channel string, status Status, days int) {
	for range n {
		r.Add(archive.Row{Channel: channel, Status: string(status), LastActive: now.AddDate(0, 0, -days),
			Body: []byte("body"), Deliveries: make([]archive.Delivery, 2)})
	}
}

func (r *rig) ArchiveRows(ctx context.Context, refs []Ref) iter.Seq2[archive.Row, error] {
	return func(yield func(archive.Row, error) bool) {
		for row, err := range r.Store.ArchiveRows(ctx, refs) {
			if r.onRow != nil {
				err = r.onRow(row)
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

func (r *rig) ApplyExpiry(ctx context.Context, e Expiry) (applied Applied, err error) {
	if r.onExpiry != nil {
		applied, err = r.onExpiry(&e)
	}
	if err = errors.Join(err, ctx.Err()); err != nil || applied != (Applied{}) {
		return applied, err
	}
	return r.Store.ApplyExpiry(ctx, e)
}

func (r *rig) sweep() Report { return must(Sweep(context.Background(), r, r.Options)) }

func (r *rig) onDisk(channel string) []string {
	return must(filepath.Glob(filepath.Join(r.Archive.Dir, channel, "*")))
}

func (r *rig) archivedIDs() (ids []uint64) {
	for _, path := range must(archive.Files(r.Archive.Dir)) {
		for row, err := range archive.Scan(path, []archive.Key{r.key}, archive.SkipBodies) {
			ids = append(ids, must(row, err).ID)
		}
	}
	slices.Sort(ids)
	return ids
}

func (r *rig) batchSizes() (sizes []int) {
	for _, f := range r.files {
		sizes = append(sizes, len(f.Refs))
	}
	return sizes
}
