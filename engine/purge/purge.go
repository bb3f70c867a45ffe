// Package purge owns erasure on request: it takes a selector through every place, and signs the receipt.
package purge

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/deletion"
	"ebb/engine/fault"
	"ebb/engine/place"
	"ebb/engine/project"
	"ebb/engine/search"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/crash"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Purger runs purges.
type Purger struct {
	Log      *eventlog.Log
	Store    *projections.Store
	Settings *project.Tracker
	Auditor  *auditlog.Auditor
	Finder   *search.Finder
	Deleter  *deletion.Deleter
	Logger   *slog.Logger
	Now      func() time.Time
	Places   []place.Place
	Archive  *place.Archives
	// Compact gives back the disk that a purge has freed.
	Compact func(context.Context) error
	// EmptyCaches forgets the answers to lookups that are kept in memory.
	EmptyCaches func()

	// searchedForLost is the digest of the archives that reopenLost last read. It is used inside Exclusive.
	searchedForLost string

	// running has a way to stop each purge that is under way.
	mu      sync.Mutex
	running map[*context.CancelFunc]bool
	ended   sync.WaitGroup
}

// purge is one purge, from its request to its receipt.
type purge struct {
	*place.Purge
	purger *Purger
	result PurgeResult
}

// detach returns a context that ends when the engine closes, and not when the caller hangs up.
func (purger *Purger) detach(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	purger.mu.Lock()
	defer purger.mu.Unlock()
	if purger.running == nil {
		purger.running = map[*context.CancelFunc]bool{}
	}
	purger.running[&cancel] = true
	purger.ended.Add(1)
	return ctx, func() {
		cancel()
		purger.mu.Lock()
		defer purger.mu.Unlock()
		delete(purger.running, &cancel)
		purger.ended.Done()
	}
}

// InterruptPurges stops the purges that are under way. The next sweep finishes them.
func (purger *Purger) InterruptPurges() {
	purger.mu.Lock()
	defer purger.mu.Unlock()
	for cancel := range purger.running {
		(*cancel)()
	}
}

// StopPurges is InterruptPurges, and waits for them.
func (purger *Purger) StopPurges() {
	purger.InterruptPurges()
	purger.ended.Wait()
}

// Purge removes what a selector picks, or previews that. A purge runs to its end even if its caller hangs up.
func (purger *Purger) Purge(ctx context.Context, caller access.Caller, req PurgeRequest) (result PurgeResult, err error) {
	if req.Yes {
		var release func()
		ctx, release = purger.detach(ctx)
		defer release()
	}
	err = purger.Settings.Fresh(ctx, func(err error) error {
		var p *purge
		if err == nil {
			p, err = purger.prepare(ctx, caller, req)
		}
		if err != nil {
			return purger.Auditor.Refuse(purger.Finder.RefusedEntry(caller, audit.Purge, req.Selector), fault.Explain(err))
		}
		if req.Yes {
			err = p.carryOut(ctx, req.Close)
		} else {
			err = p.preview(ctx)
		}
		result = p.result
		return fault.Explain(err)
	})
	return result, err
}

func (purger *Purger) prepare(ctx context.Context, caller access.Caller, req PurgeRequest) (*purge, error) {
	began := event.PurgeBegan{
		IncludePending: req.IncludePending, Actor: caller.Actor, Reason: deletion.WithoutTenant(req.Reason, req.Tenant),
	}
	p, err := purger.newPurge(ctx, caller, req.Selector.Stored(), began)
	if err == nil {
		p.Earlier, err = purger.unfinishedLike(p)
	}
	if err == nil && len(p.Earlier) == 0 {
		err = purger.Finder.WasReceived(req.Message)
	}
	return p, err
}

func (purger *Purger) newPurge(
	ctx context.Context, caller access.Caller, s event.Selector, began event.PurgeBegan,
) (*purge, error) {
	if err := purger.Settings.Derive(ctx, caller.Progress); err != nil {
		return nil, err
	}
	q, err := purger.Finder.Everywhere(caller, s)
	return &purge{Purge: place.NewPurge(purger.Store, caller, q, began), purger: purger}, err
}

func (p *purge) preview(ctx context.Context) error {
	p.Preview = true
	if err := p.run(ctx); err != nil {
		return err
	}
	detail := audit.Detail{"results": audit.Int(p.Matched()), "preview": audit.Text(audit.Purge)}
	return p.purger.Auditor.Record(p.Query.Entry(p.Caller, audit.Search, detail))
}

// carryOut first commits the selector, so that the purge can be finished after a stop.
func (p *purge) carryOut(ctx context.Context, closing bool) error {
	if closing {
		if err := p.closeTenant(); err != nil {
			return err
		}
	}
	defer func() { p.result.Closed = closing }()
	p.Began.AfterEntry = p.purger.Store.AuditHead().ID
	lost := p.takeOverLost()
	err := p.purger.Log.Commit(func(tx eventlog.Tx) (err error) {
		p.Began.Before = tx.NextID()
		p.Began.At = p.purger.Now().UnixMilli()
		p.Began.Selector, err = deletion.SealSelector(tx, p.Query.Selector)
		tx.Add(new(p.Began))
		tx.Add(lost...)
		return err
	})
	if err != nil {
		return err
	}
	crash.At("purge.began")
	if err := p.finish(ctx); err != nil {
		// Who asked, and why, is on record even if the purge is never finished.
		return p.purger.Auditor.Refuse(p.Query.Entry(p.Caller, audit.Purge, p.restoreDetail(true)), fault.Explain(err))
	}
	return nil
}

// run searches every place, and then has each remove what it found.
//
// Each removal bars its ids in the commit of its audit entry. A later run takes the copies of the
// ids that those entries name, so a stop cannot lose track of a message's other copies.
func (p *purge) run(ctx context.Context) error {
	if !p.Preview {
		defer p.purger.EmptyCaches()
	}
	return p.purger.Deleter.Maintain(func() error {
		if err := p.findBarred(ctx); err != nil {
			return err
		}
		for _, step := range []func(place.Place, context.Context, *place.Purge) error{place.Place.Find, place.Place.Remove} {
			for _, each := range p.places() {
				if err := step(each, ctx, p.Purge); err != nil {
					return err
				}
			}
		}
		if err := p.recall(ctx); err != nil {
			return err
		}
		p.noteEarlierReceipts()
		p.Count()
		p.result = PurgeResult{Preview: p.Preview, Tally: p.Tally, Backups: p.purger.backups()}
		p.result.Matched = p.Deleted+p.Files+p.Held+p.Pending+p.Failed > 0
		return nil
	})
}

// finish runs the purge, erases, and commits its audit entry with its receipt.
func (p *purge) finish(ctx context.Context) error {
	purger, r := p.purger, &p.result
	if err := errors.Join(p.run(ctx), purger.Store.Erase()); err != nil {
		return fault.Errorf(fault.Failed, "purge-unfinished", "the purge stopped part-way: %v", err).
			WithHint("run it again, or the next sweep finishes it; `ebb receipt` then has its receipt")
	}
	crash.At("purge.erased")
	r.ErasurePending = purger.Log.ErasurePending()
	r.Complete = !r.ErasurePending && !slices.ContainsFunc(r.Places, func(answer audit.Place) bool { return !answer.Clear() })
	r.Unfinished = p.StaysOpen()
	if changed := p.noteAwaited(); r.Unfinished && p.Began.Reported {
		if !changed {
			return nil
		}
		return errors.Join(purger.Log.Append(new(p.Began)), purger.Store.Applied())
	}
	done, err := p.entry()
	if err != nil {
		return err
	}
	err = purger.Log.Commit(func(tx eventlog.Tx) error {
		r.ReceiptID = tx.Audit(done)
		p.addEnd(tx)
		return p.addReceipt(tx, done)
	})
	// Again, for the key of the selector itself.
	if err = errors.Join(err, place.Answers{Log: purger.Log, Store: purger.Store}.Forget(), purger.Store.Erase()); err != nil {
		return err
	}
	// The erasure is done, and its receipt must not be lost over disk space.
	if err := purger.Compact(ctx); err != nil {
		purger.Logger.Error("compaction failed", "error", err)
	}
	return nil
}

// noteAwaited puts in Began what the purge waits for, and reports whether that has changed.
func (p *purge) noteAwaited() (changed bool) {
	missing := p.Missing
	if p.Retry {
		missing = ""
	}
	changed = missing != p.Began.Missing || !slices.Equal(p.Awaits, p.Began.Awaits)
	p.Began.Missing = missing
	p.Began.Awaits = p.Awaits
	return changed
}

// addEnd ends the earlier purges that this one has taken over, and this one unless it stays open.
func (p *purge) addEnd(tx eventlog.Tx) {
	for _, began := range p.Earlier {
		if began.Selector.Slot != p.Began.Selector.Slot {
			tx.Add(&event.PurgeEnded{Slot: began.Selector.Slot})
			p.Began.TookOver = append(p.Began.TookOver, numbersOf(began)...)
			p.Began.Versions = append(p.Began.Versions, began.Versions...)
		}
	}
	if p.result.Unfinished {
		p.Began.Reported = true
		p.Began.Receipt = p.result.ReceiptID
		tx.Add(new(p.Began))
	} else {
		tx.Add(&event.PurgeEnded{Slot: p.Began.Selector.Slot})
	}
}

func (p *purge) entry() (audit.Entry, error) {
	r := &p.result
	done := p.Query.Entry(p.Caller, audit.Purge, audit.Detail{
		"deleted": audit.Int(r.Deleted), "held": audit.Int(r.Held), "pending": audit.Int(r.Pending), "failed": audit.Int(r.Failed),
		"unsearched": audit.Int(r.Unsearched), "archivesRewritten": audit.Int(r.ArchivesRewritten), "files": audit.Int(r.Files),
		"complete": audit.Bool(r.Complete),
	})
	maps.Copy(done.Detail, p.restoreDetail(r.Unfinished))
	endsWithoutArchive := !r.Unfinished && len(r.Forgotten) > 0
	if endsWithoutArchive {
		done.Detail[keyForgotten] = audit.Int(len(r.Forgotten))
	}
	if endsWithoutArchive || p.awaitsOnlyArchives() {
		next, err := p.purger.Store.NextRowID()
		if err != nil {
			return done, err
		}
		done.Detail[KeyRowsBefore] = audit.Int(cmp.Or(p.Began.RowsBefore, next))
	}
	if r.Held > 0 && r.Deleted+r.Files == 0 {
		done.Outcome = audit.Refused
		done.Detail["code"] = audit.Text(fault.CodeHeld)
	}
	return done, nil
}
