// Package place owns the places where copies live. Each can find what a selector or a rule picks, have
// package deletion remove it, or say why it cannot.
package place

import (
	"context"
	"log/slog"

	"ebb/engine/access"
	"ebb/engine/project"
	"ebb/retention"
)

// Place is somewhere that copies live. To add one, implement this and add it to the engine's list.
type Place interface {
	// Describe returns the places of this kind that some settings name, for the inventory.
	Describe(*project.Settings) []Info
	// Find notes in the purge what its selector picks here, and what cannot be searched. Every place
	// is searched before any is changed, since one may know what another has lost with its content.
	Find(context.Context, *Purge) error
	// Remove takes out what the purge picked and nothing keeps. In a preview it only counts.
	Remove(context.Context, *Purge) error
	// Expire removes what is due and adds it to the sweep's report. In a dry run it only counts.
	Expire(context.Context, *Sweep) error
}

// Info names one place.
type Info struct {
	// Name is the one in receipts. Up to any slash, it is what a selector's channel must be to reach the place.
	Name, Kind string
	// Where tells the place from any other of its kind, such as "app/sessions". It holds no secret. A place that
	// leaves the configuration stays on the inventory, and counts as unsearched until it is forgotten.
	Where string
}

// The kinds of place in this package.
const (
	KindStore     = "store"
	KindArchives  = "archives"
	KindFolder    = "folder"
	KindLeftovers = "source"
	// KindRemoteLeftovers is for the inventory alone, which cannot look into such a folder.
	KindRemoteLeftovers = "remote-source"
)

// Sweep is one pass of the clocks over every place.
type Sweep struct {
	Caller access.Caller
	Rules  *project.Rules
	// Report also says whether it is a dry run, and the one time against which every clock is read.
	Report  retention.Report
	Logger  *slog.Logger
	Counted CountedFiles
}

// NoteFailure puts a task's failure in the report, so that it does not hide what the sweep did.
func (s *Sweep) NoteFailure(ctx context.Context, task string, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}
	s.Logger.Warn("retention-skipped", "step", task, "code", retention.CodeStore, "error", err)
	skip := retention.Skip{Skipped: retention.CodeStore, Cause: err.Error()}
	s.Report.Unfinished = append(s.Report.Unfinished, retention.Task{Name: task, Skip: skip})
}

// Options returns those of package retention for this sweep.
func (s *Sweep) Options() retention.Options {
	return retention.Options{
		Now: s.Report.At, DryRun: s.Report.DryRun, Log: s.Logger,
		Progress: func(done int) { s.Caller.Progress("sweeping", int64(done), 0) },
	}
}

// CountedFiles has the files that a dry run has counted as removed with their rows, so that no folder counts them again.
// The zero value has none.
type CountedFiles struct{ paths map[string]bool }

// Add notes a file.
func (c *CountedFiles) Add(path string) {
	if c.paths == nil {
		c.paths = map[string]bool{}
	}
	c.paths[path] = true
}

// Has reports whether a file was added.
func (c *CountedFiles) Has(path string) bool { return c.paths[path] }
