package place

import (
	"context"
	"iter"
	"slices"
	"sync"

	"ebb/archive"
	"ebb/engine/deletion"
	"ebb/engine/hooks"
	"ebb/eventlog/audit"
	"ebb/projections"
	"ebb/retention"
)

// Expire implements Place.
func (m *Messages) Expire(ctx context.Context, s *Sweep) error {
	store, options := m.Expiring(s)
	report, err := m.Deleter.Sweep(ctx, store, options)
	s.Report.Add(report)
	return err
}

// Expiring returns the store as package retention sweeps it, with the options of that sweep.
func (m *Messages) Expiring(s *Sweep) (retention.Store, retention.Options) {
	store := &expiring{Retention: s.Rules.Reader(m.Store), messages: m, sweep: s, indexes: map[uint64]*archive.Index{}}
	options := s.Options()
	options.Channels = s.Rules.InOrder()
	if p := s.Rules.Project; p.Archive != nil {
		options.Archive = &retention.Archive{
			Store:    m.Archives.Writable(),
			Key:      func() archive.Key { return p.ArchiveKeys()[0] },
			Archived: store.archived,
			Overlap:  store.mayOverlap,
		}
	}
	return store, options
}

// expiring is the retention.Store of one sweep: the projections answer its reads, and Delete does its writes.
type expiring struct {
	*projections.Retention
	messages *Messages
	sweep    *Sweep
	// nextID is the store's when mayOverlap last looked.
	nextID uint64

	mu sync.Mutex
	// indexes has, by message id, the index of the archive that the message is being written to.
	indexes map[uint64]*archive.Index
}

// mayOverlap leaves a processor to receiving while messages arrive. It also keeps a purge from waiting for several
// rounds of beforeDelete hooks.
func (e *expiring) mayOverlap(channel string) bool {
	before := e.nextID
	e.nextID, _ = e.NextID() // a store that has failed ends the sweep anyway
	all, err := e.messages.Deleter.Hooks.Of(channel)
	return e.nextID == before && err == nil && !slices.ContainsFunc(all, (*hooks.Hook).HasBeforeDelete)
}

// ArchiveRows implements retention.Store, and indexes the rows on their way.
func (e *expiring) ArchiveRows(ctx context.Context, refs []retention.Ref) iter.Seq2[archive.Row, error] {
	return func(yield func(archive.Row, error) bool) {
		archives := e.messages.Archives
		var index *archive.Index
		for row, err := range e.Retention.ArchiveRows(ctx, refs) {
			if err == nil && index == nil {
				index = archives.newIndex(row.Channel)
			}
			if err == nil && index != nil {
				archives.indexRow(index, &row)
				e.mu.Lock()
				e.indexes[row.ID] = index
				e.mu.Unlock()
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

func (e *expiring) archived(ctx context.Context, file retention.ArchivedFile) error {
	if err := e.messages.Deleter.RecordArchive(e.sweep.Caller, file); err != nil {
		return err
	}
	if index := e.takeIndex(file.Refs); index != nil {
		e.messages.Archives.writeIndex(ctx, archive.File{Store: e.sweep.Rules.Project.ArchiveStore(), Name: file.File}, index)
	}
	return nil
}

// takeIndex returns the index of the archive that has some messages, or nil.
func (e *expiring) takeIndex(refs []retention.Ref) *archive.Index {
	e.mu.Lock()
	defer e.mu.Unlock()
	index := e.indexes[refs[0].ID]
	ids := make([]uint64, len(refs))
	for i, ref := range refs {
		ids[i] = ref.ID
		delete(e.indexes, ref.ID)
	}
	if index != nil {
		index.IDs = audit.RangesOf(ids...)
	}
	return index
}

// ApplyExpiry implements retention.Store.
func (e *expiring) ApplyExpiry(ctx context.Context, x retention.Expiry) (retention.Applied, error) {
	rows, err := e.Unchanged(x.Refs)
	if err != nil {
		return retention.Applied{}, err
	}
	q := retention.Query{Channel: x.Channel, Rule: e.sweep.Rules.Of[x.Channel], Step: x.Step, Now: e.sweep.Report.At}
	stillDue := func(row *projections.Row, holds *projections.Holds) (projections.Verdict, error) {
		return e.Judge(q, row, holds)
	}
	result, err := e.messages.Deleter.Delete(ctx, deletion.Batch{
		Caller: e.sweep.Caller, Reason: deletion.ByRetention, Channel: x.Channel,
		Detail: audit.Detail{"step": audit.Text(x.Step)},
		Rows:   rows, Judge: deletion.AtVersions(rows, stillDue), ContentOnly: x.Step == retention.DropContent, Archive: x.Archive,
	})
	return result.Applied, err
}
