package admin

import (
	"cmp"
	"time"

	"ebb/eventlog/audit"
	"ebb/retention"
)

// RetentionRequest runs a sweep, or says what one would do.
type RetentionRequest struct {
	DryRun bool   `json:"dryRun,omitempty" doc:"Change nothing. The role auditor may ask for this."`
	At     Future `json:"at,omitzero" doc:"The time a dry run pretends it is."`
}

func (r RetentionRequest) check() error {
	if !r.At.IsZero() && !r.DryRun {
		return badRequest("only a dry run can pretend it is another time").WithHint("add --dry-run, or leave out --at")
	}
	return nil
}

func (r RetentionRequest) roles() []Role {
	if r.DryRun {
		return nil
	}
	return []Role{Admin}
}

// RetentionResult is the sweep's own report.
type RetentionResult = retention.Report

// HoldRequest places a hold.
type HoldRequest struct {
	Selector
	Reason string `json:"reason" doc:"Goes into the audit log, so it may not repeat a where value."`
}

func (r HoldRequest) check() error { return cmp.Or(r.Selector.check(), r.CheckReason(r.Reason)) }

// A Hold keeps what its selector matches, now or later, until it is released.
type Hold struct {
	ID       uint64    `json:"id"`
	Selector Selector  `json:"selector"`
	Reason   string    `json:"reason"`
	Actor    string    `json:"actor"`
	Placed   time.Time `json:"placed"`
	Released time.Time `json:"released,omitzero"`
}

// HoldResult is a new hold and what it covers today.
type HoldResult struct {
	Hold
	Matched    int          `json:"matched"`
	Unsearched int          `json:"unsearched"`
	Gaps       []Unsearched `json:"gaps" doc:"What unsearched counts."`
}

// HoldsResult lists the holds in force, newest first.
type HoldsResult struct {
	Holds []Hold `json:"holds"`
}

// ReleaseRequest ends a hold. The engine, which has its selector, calls Selector.CheckReason.
type ReleaseRequest struct {
	ID     uint64 `json:"-" path:"id"`
	Reason string `json:"reason"`
}

func (r ReleaseRequest) check() error { return Selector{}.CheckReason(r.Reason) }

// Unsearched names what a selector could not look into.
type Unsearched struct {
	Channel string       `json:"channel"`
	File    string       `json:"file,omitempty" doc:"An archive that could not be read."`
	Count   int          `json:"count"`
	IDs     audit.Ranges `json:"ids,omitempty"`
	Cause   string       `json:"cause"`
}

// PurgeRequest removes what a selector matches, or previews that.
type PurgeRequest struct {
	Selector
	Reason         string `json:"reason,omitempty" doc:"Needed with yes. Goes into the audit log, so it may not repeat a where value."`
	IncludePending bool   `json:"includePending,omitempty" doc:"Also remove messages that are not yet delivered."`
	Yes            bool   `json:"yes,omitempty" doc:"Without it nothing is changed."`
}

func (r PurgeRequest) check() error {
	if !r.Yes && r.Reason == "" {
		return r.Selector.check()
	}
	return cmp.Or(r.Selector.check(), r.CheckReason(r.Reason))
}

// PurgeResult says what went and what was left; in a preview, what would.
type PurgeResult struct {
	Preview           bool           `json:"preview"`
	Deleted           int            `json:"deleted"`
	Held              int            `json:"held"`
	Pending           int            `json:"pending"`
	Failed            int            `json:"failed"`
	Unsearched        int            `json:"unsearched"`
	ArchivesRewritten int            `json:"archivesRewritten"`
	Files             int            `json:"files"`
	ErasurePending    bool           `json:"erasurePending,omitempty"`
	Groups            []PurgeGroup   `json:"groups"`
	Gaps              []Unsearched   `json:"gaps" doc:"What unsearched counts."`
	Holds             []uint64       `json:"holds" doc:"The holds that kept something."`
	Receipt           *audit.Receipt `json:"receipt" doc:"Null in a preview."`
}

// Left reports whether anything that may match is still there.
func (r PurgeResult) Left() bool {
	return r.Held+r.Pending+r.Failed+r.Unsearched > 0 || r.ErasurePending
}

// A PurgeGroup is one tenant's share of a purge in one channel or folder.
type PurgeGroup struct {
	Channel  string `json:"channel"`
	Tenant   string `json:"tenant"`
	Deleted  int    `json:"deleted"`
	Held     int    `json:"held"`
	Pending  int    `json:"pending"`
	Archived int    `json:"archived" doc:"Copies in archives."`
	Files    int    `json:"files"`
}
