package deletion

import (
	"cmp"
	"time"

	"ebb/engine/search"
)

// HoldRequest places a hold.
type HoldRequest struct {
	search.Selector
	Reason string `json:"reason" doc:"Goes into the audit log, so it may not repeat a where value."`
}

func (r HoldRequest) Check() error { return cmp.Or(r.Selector.Check(), r.CheckReason(r.Reason)) }

// A Hold keeps what its selector matches, now or later, until it is released.
type Hold struct {
	ID       uint64          `json:"id"`
	Selector search.Selector `json:"selector"`
	Reason   string          `json:"reason"`
	Actor    string          `json:"actor"`
	Placed   time.Time       `json:"placed"`
	Released time.Time       `json:"released,omitzero"`
}

// HoldResult is a new hold and what it covers today.
type HoldResult struct {
	Hold
	Matched       int                 `json:"matched" doc:"Stored messages."`
	Rows          int                 `json:"rows,omitempty" doc:"Of matched, the rows in tables."`
	Archived      int                 `json:"archived" doc:"Messages and tables' rows in archives."`
	ArchivedRows  int                 `json:"archivedRows,omitempty" doc:"The part of archived that is tables' rows."`
	NoContent     []string            `json:"noContent,omitempty" doc:"Channels in its reach that store no content, where it keeps only rows."`
	Folders       []string            `json:"folders,omitempty" doc:"Folders of loose files in which it keeps the tenant's."`
	CoversNothing bool                `json:"coversNothing,omitempty" doc:"No message that could be searched matches yet, so check the selector."`
	Unsearched    int                 `json:"unsearched"`
	Gaps          []search.Unsearched `json:"gaps" doc:"What unsearched counts."`
	Untied        int                 `json:"untied" doc:"Stored rows with no tenant, or no content left to match by. The hold does not keep them."`
}

// HoldsResult lists the holds in force, newest first.
type HoldsResult struct {
	Holds  []Hold   `json:"holds"`
	ByTags []uint64 `json:"byTags,omitempty" doc:"Holds in force whose selectors a restore knows only by their tags."`
}

// ReleaseRequest ends a hold. The engine, which has its selector, calls Selector.CheckReason.
type ReleaseRequest struct {
	ID     uint64 `json:"-" path:"id"`
	Reason string `json:"reason"`
}

func (r ReleaseRequest) Check() error { return search.Selector{}.CheckReason(r.Reason) }
