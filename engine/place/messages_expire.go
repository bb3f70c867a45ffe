package place

import (
	"context"
	"iter"

	"ebb/archive"
	"ebb/engine/deletion"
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
	store := &expiring{Retention: s.Rules.Reader(m.Store), messages: m, sweep: s}
	options := s.Options()
	options.Channels = s.Rules.InOrder()
	if p := s.Rules.Project; p.Archive != nil {
		options.Archive = &retention.Archive{
			Store:    m.Archives.Writable(),
			Key:      func() archive.Key { return p.ArchiveKeys()[0] },
			Archived: store.archived,
		}
	}
	return store, options
}

// expiring is the retention.Store of one sweep: the projections answer its reads, and Delete does its writes.
type expiring struct {
	*projections.Retention
	messages *Messages
	sweep    *Sweep
	// index is that of the archive being written.
	index *archive.Index
}

// ArchiveRows implements retention.Store, and indexes the rows on their way.
func (e *expiring) ArchiveRows(ctx context.Context, refs []retention.Ref) iter.Seq2[archive.Row, error] {
	return func(yield func(archive.Row, error) bool) {
		archives := e.messages.Archives
		e.index = nil
		for row, err := range e.Retention.ArchiveRows(ctx, refs) {
			if err == nil && e.index == nil {
				e.index = archives.newIndex(row.Channel)
			}
			if err == nil && e.index != nil {
				archives.indexRow(e.index, &row)
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

func (e *expiring) archived(ctx context.Context, file retention.ArchivedFile) error {
	if err := e.messages.Deleter.RecordArchive(e.sweep.Caller, file); err != nil || e.index == nil {
		return err
	}
	ids := make([]uint64, len(file.Refs))
	for i, ref := range file.Refs {
		ids[i] = ref.ID
	}
	e.index.IDs = audit.RangesOf(ids...)
	e.messages.Archives.writeIndex(ctx, archive.File{Store: e.sweep.Rules.Project.ArchiveStore(), Name: file.File}, e.index)
	return nil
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
