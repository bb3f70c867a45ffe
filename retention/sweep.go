package retention

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"ebb/archive"
)

// A batch is at most BatchSize messages or files, and ends early once its
// archive has BatchBytes of NDJSON.
const (
	BatchSize  = 500
	BatchBytes = 256 << 20
)

// Channel is a channel and the rule in force for it.
type Channel struct {
	Name string
	Rule Rule
}

// Archive says where a sweep keeps what it changes.
type Archive struct {
	// Store is where the archives go. Dir is short for a local folder.
	Store archive.Store
	Dir   string
	// Key is asked for each file, under the lock, so that a sweep never goes
	// on with a key that was retired between two batches.
	Key func() archive.Key
	// Archived writes the file's audit entry. If it fails, the file is removed. Optional.
	Archived func(context.Context, ArchivedFile) error
	// Overlap, if set, is asked during a batch whether the next may be written while this one is finished. That is
	// faster, but the lock is then held for up to eight batches, and Key and the store's ArchiveRows are called on
	// another goroutine, while Archived and ApplyExpiry run.
	Overlap func(channel string) bool
}

func (a *Archive) store() archive.Store {
	if a.Store != nil {
		return a.Store
	}
	return archive.Folder(a.Dir)
}

// Options describes one sweep. Only Channels or Folders is needed.
type Options struct {
	// Channels are swept in order. Put one that refers to another first, so
	// that what it lets go of goes in the same sweep.
	Channels []Channel
	Folders  []Folder
	// Now is the one time against which every clock is read; zero is the present.
	Now    time.Time
	DryRun bool
	// Archive is nil if nothing is archived.
	Archive *Archive
	// Lock is held around each batch, and let go between them.
	Lock sync.Locker
	// FileGate passes each batch of loose files.
	FileGate FileGate
	// Log gets `retention-skipped`. The caller logs Report.Line.
	Log *slog.Logger
	// Progress is told how many messages the sweep has been through.
	Progress func(done int)

	batchBytes int64
}

func (o Options) withDefaults() Options {
	if o.Now.IsZero() {
		o.Now = time.Now()
	}
	// Stored times are wall-clock times, so a monotonic reading has no place in comparing them.
	o.Now = o.Now.Round(0).UTC()
	if o.Lock == nil {
		o.Lock = new(sync.Mutex)
	}
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	if o.Progress == nil {
		o.Progress = func(int) {}
	}
	o.batchBytes = cmp.Or(o.batchBytes, BatchBytes)
	return o
}

// Sweep applies each channel's rule, then each folder's. A fault stops that
// channel alone, and shows in the report as Skipped. The error is only ever
// ctx's, which is heeded between batches; the report then says what was done.
func Sweep(ctx context.Context, store Store, o Options) (Report, error) {
	s := &sweep{Options: o.withDefaults(), store: store}
	if s.Archive != nil && !s.DryRun {
		s.tidy(ctx)
	}
	return s.run(ctx, s.channel)
}

// SweepBasic is Sweep for a store that may lack Store's methods. If it does,
// a channel with a written-out block is skipped with CodeUnsupported.
func SweepBasic(ctx context.Context, store BasicStore, o Options) (Report, error) {
	if full, ok := store.(Store); ok {
		return Sweep(ctx, full, o)
	}
	s := &sweep{Options: o.withDefaults()}
	return s.run(ctx, func(ctx context.Context, c Channel, report *ChannelReport) error {
		return s.shorthand(ctx, store, c, report)
	})
}

type sweep struct {
	Options
	store Store
	done  int
}

func (s *sweep) run(ctx context.Context, sweepChannel func(context.Context, Channel, *ChannelReport) error) (Report, error) {
	report := Report{DryRun: s.DryRun, At: s.Now, Channels: []ChannelReport{}, Folders: []FolderReport{}}
	for _, c := range s.Channels {
		if ctx.Err() != nil {
			break
		}
		result := newChannelReport(c, s.Now)
		err := withCode(CodeInvalid, c.Rule.Validate())
		if err == nil {
			err = sweepChannel(ctx, c, &result)
		}
		result.Skip = s.skip(ctx, "channel", c.Name, withCode(CodeStore, err))
		report.addChannel(result)
	}
	for _, f := range s.Folders {
		if ctx.Err() != nil {
			break
		}
		p := filePass{sweep: s, folder: f}
		report.addFolder(p.run(ctx, everyTenant))
	}
	return report, ctx.Err()
}

// tidy only warns: if the folder is unusable, the first batch that needs it says so.
func (s *sweep) tidy(ctx context.Context) {
	s.Lock.Lock()
	defer s.Lock.Unlock()
	if _, err := archive.RemoveDrafts(ctx, s.Archive.store()); err != nil {
		s.Log.Warn("archive-untidy", "error", err)
	}
}

func (s *sweep) channel(ctx context.Context, c Channel, report *ChannelReport) error {
	for _, step := range c.Rule.Steps() {
		take := s.step
		if s.DryRun {
			take = s.count
		}
		if err := take(ctx, Query{Channel: c.Name, Rule: c.Rule, Step: step, Now: s.Now}, report); err != nil {
			return err
		}
	}
	return nil
}

func (s *sweep) count(ctx context.Context, q Query, report *ChannelReport) error {
	count, err := s.store.CountExpiring(ctx, q)
	if err != nil {
		return err
	}
	report.add(q.Step, count.applied())
	if s.Archive != nil {
		report.Archived += count.Messages
	}
	return nil
}

func (s *sweep) shorthand(ctx context.Context, store BasicStore, c Channel, report *ChannelReport) error {
	r := c.Rule
	if r.Block || s.Archive != nil || len(r.Steps()) > 1 || r.Field != "" || r.Hold != "" || len(r.Tenants) > 0 {
		return withCode(CodeUnsupported, errors.New(
			"a written-out retention block needs a store with CountExpiring, ListExpiring, ArchiveRows and ApplyExpiry: add them, or use the shorthand"))
	}
	before := r.Cutoff(DeleteRow, s.Now)
	for more := !before.IsZero(); more; {
		err := s.locked(ctx, func(ctx context.Context) error {
			count, err := store.DeleteDone(ctx, c.Name, before, BatchSize, s.DryRun)
			report.add(DeleteRow, count.applied())
			more = !s.DryRun && count.Messages >= BatchSize
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// locked runs one batch. Once begun it runs to its end, whatever becomes of ctx.
func (s *sweep) locked(ctx context.Context, batch func(context.Context) error) error {
	s.Lock.Lock()
	defer s.Lock.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	return batch(context.WithoutCancel(ctx))
}

func (c Count) applied() Applied {
	return Applied{Messages: c.Messages, Deliveries: c.Deliveries, Held: c.Held}
}
