package query

import (
	"cmp"
	"context"
	"slices"

	"ebb/engine/access"
	"ebb/engine/fault"
	"ebb/engine/search"
	"ebb/eventlog/audit"
	"ebb/projections"
)

// removals are the actions whose entries name messages by id, and never a patient or tenant.
var removals = []audit.Action{audit.RetentionDelete, audit.ContentDrop, audit.Archive, audit.ArchiveDelete}

// Traced says how far a search for the removals of one patient or tenant could see. A sweep's entry names nobody, so
// it is found only through a message that another entry ties to them.
type Traced struct {
	Named  int  `json:"named" doc:"The messages that the entries about them name."`
	Stored *int `json:"stored,omitempty" doc:"Their messages that are in the store now. Absent if the store cannot be searched by these fields."`
}

// traceRemovals returns up to limit entries that match f, whose tags stand for the messages that are tied to them.
func (r *Reader) traceRemovals(
	ctx context.Context, caller access.Caller, subject search.Filter, f projections.EntryFilter, limit int,
) ([]audit.Entry, *Traced, error) {
	named, err := r.namedMessages(ctx, f.Tags)
	if err != nil {
		return nil, nil, err
	}
	entries, err := r.Store.Entries(f, limit)
	if err != nil {
		return nil, nil, err
	}
	if len(named) > 0 {
		f.Tags = nil
		f.AnyMessage = named
		more, err := r.Store.Entries(f, limit)
		if err != nil {
			return nil, nil, err
		}
		entries = append(entries, more...)
		slices.SortFunc(entries, func(a, b audit.Entry) int { return cmp.Compare(b.ID, a.ID) })
		entries = slices.CompactFunc(entries, func(a, b audit.Entry) bool { return a.ID == b.ID })
	}
	// The count is a search of the store, and is audited as one.
	stored, err := r.Messages(ctx, caller, MessagesRequest{Filter: subject, Count: true})
	if err != nil && fault.From(err).Kind != fault.Usage {
		return nil, nil, err
	}
	return entries, &Traced{Named: len(named), Stored: stored.Count}, nil
}

// namedMessages lists the messages that entries with these tags are about. An entry about several messages has the
// tags of them all, and so ties none of them to anybody.
func (r *Reader) namedMessages(ctx context.Context, tags []string) ([]uint64, error) {
	var named []uint64
	f := projections.EntryFilter{Tags: tags}
	for ctx.Err() == nil {
		entries, err := r.Store.Entries(f, search.MaxLimit)
		for _, e := range entries {
			if e.Message != 0 {
				named = append(named, e.Message)
			}
			f.Before = e.ID
		}
		if err != nil || len(entries) < search.MaxLimit {
			slices.Sort(named)
			return slices.Compact(named), err
		}
	}
	return nil, ctx.Err()
}
