package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"ebb/engine/connection/filesystem"
	"ebb/engine/connector"
	"ebb/eventlog/disk"
)

var (
	errUnreadable = errors.New("cannot read a file")
	errNoFolder   = errors.New("the server has no such folder; correct `dir`, or have the folder made")
)

// pass is one walk through the folder.
type pass struct {
	*Source
	ctx  context.Context // ends the pass between batches
	work context.Context // ends a batch
	now  time.Time       // fixed, so that a file does not reach minAge mid-pass and overtake older ones

	ahead map[*entry]*fetched
	unstored

	stored      int
	young       map[string]bool
	nextReady   time.Time
	unreadable  error
	unremovable error
}

// unstored is what a pass has read since its last commit.
type unstored struct {
	batch    connector.Batch
	digests  []digest // for each message of the batch
	size     int
	advances []advance
	finished []*entry // files to remove once the batch is stored
}

func (s *Source) newPass(ctx, work context.Context) *pass {
	return &pass{Source: s, ctx: ctx, work: work, now: time.Now(), young: map[string]bool{}}
}

// run visits the named files, or with nil all of them.
func (p *pass) run(only map[string]bool) error {
	whole := only == nil
	files, err := p.list()
	if err != nil {
		err = fmt.Errorf("cannot read the folder %s: %w", p.where, disk.WithoutPath(err))
		p.alarm(connector.AlarmUnreadable, err)
		return err
	}
	files = slices.DeleteFunc(files, func(e *entry) bool { return !whole && !only[e.Name] })
	for group := range slices.Chunk(files, aheadFiles) {
		p.readAhead(group)
		for _, e := range group {
			if err := p.ctx.Err(); err != nil {
				return err
			}
			if err := p.visit(e); err != nil {
				return err
			}
		}
	}
	if err := p.flush(); err != nil {
		return err
	}
	if whole || p.unreadable != nil {
		p.alarm(connector.AlarmUnreadable, p.unreadable)
	}
	if whole || p.unremovable != nil {
		p.alarm(connector.AlarmUnremovable, p.unremovable)
	}
	p.checkRefused()
	if whole && !p.staleForgotten && p.unreadable == nil && !p.options.DryRun {
		return p.forgetStale()
	}
	return nil
}

// forgetStale forgets the cursors of files that an earlier run removed just before it stopped.
func (p *pass) forgetStale() error {
	present := make([]string, 0, len(p.known))
	for _, e := range p.known {
		present = append(present, cursorNames(p.identity(e))...)
	}
	// That run may not have synced the removals.
	err := p.fs.Sync(p.work, p.settings.Dir)
	if err == nil {
		err = p.options.Receiver.ForgetOthers(present)
	}
	p.staleForgotten = err == nil
	return err
}

// list brings known up to date, and returns its entries in the order in which they are taken.
func (p *pass) list() ([]*entry, error) {
	// A folder on a server is its owner's to make. If it is missing, its name is more likely wrong.
	if p.settings.Remote == nil {
		if err := p.fs.MkdirAll(p.work, p.settings.Dir); err != nil {
			return nil, err
		}
	}
	files, err := p.fs.List(p.work, p.settings.Dir)
	if errors.Is(err, fs.ErrNotExist) && p.settings.Remote != nil {
		return nil, errNoFolder
	}
	if err != nil {
		return nil, err
	}
	seen := time.Now()
	before := p.known
	p.known = make(map[string]*entry, len(before))
	var entries []*entry
	for _, f := range files {
		if f.Size == 0 || ignored(f.Name) {
			continue
		}
		e := before[f.Name]
		if e != nil && e.Same(f) {
			delete(before, f.Name)
		} else {
			// A time in the future says nothing, so such a file's age counts from now.
			age := max(0, seen.Sub(time.Unix(0, f.Modified)))
			e = &entry{Info: f, readyAt: seen.Add(p.settings.timeUntilReady(age))}
		}
		// A file that the pattern leaves is known too, so that its cursor outlasts an edit of the pattern.
		p.known[f.Name] = e
		if p.settings.takes(f.Name) {
			entries = append(entries, e)
		}
	}
	for _, e := range before {
		p.release(e)
	}
	slices.SortFunc(entries, func(a, b *entry) int { return p.settings.order(a.Info, b.Info) })
	return entries, nil
}

func (p *pass) path(name string) string { return filepath.Join(p.settings.Dir, name) }

func (p *pass) visit(e *entry) error {
	switch {
	case e.readyAt.After(p.now):
		p.wait(e.Name, e.readyAt)
	case p.skips(e):
		p.unremovable = cmp.Or(e.unremovable, p.unremovable)
	default:
		if err := p.read(e); err != nil {
			return err
		}
	}
	if full(len(p.batch.Messages), p.size) || len(p.finished) >= batchMessages {
		return p.flush()
	}
	return nil
}

// skips reports whether a file that is already stored is left alone in this pass.
func (p *pass) skips(e *entry) bool { return e.stored && (p.options.DryRun || e.retryAt.After(p.now)) }

func (p *pass) wait(name string, until time.Time) {
	p.young[name] = true
	if p.nextReady.IsZero() || until.Before(p.nextReady) {
		p.nextReady = until
	}
}

// cannotRead returns an error only for a server that is away: if it came back, later files would overtake this one.
func (p *pass) cannotRead(err error) error {
	if filesystem.IsOutage(err) {
		err = fmt.Errorf("cannot read from %s: %w", p.where, err)
		p.alarm(connector.AlarmUnreadable, err)
		return err
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		p.unreadable = fmt.Errorf("%w in %s: %w; it is left in place", errUnreadable, p.where, disk.WithoutPath(err))
	}
	return nil
}
