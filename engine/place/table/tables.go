package table

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"ebb/engine/access"
	"ebb/engine/deletion"
	"ebb/engine/place"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/projections"
	"ebb/retention"
)

// Kind is a table's, in receipts and on the inventory.
const Kind = place.KindTable

// Tables is the project's tables, as a place.Place.
type Tables struct {
	Log      *eventlog.Log
	Store    *projections.Store
	Settings *project.Tracker
	Deleter  *deletion.Deleter
	Logger   *slog.Logger

	mu      sync.Mutex
	deleted map[string]uint64
	// comparers has each table's, from the last time that its catalogue was read.
	comparers map[string]*comparer
}

// Describe implements place.Place.
func (*Tables) Describe(p *project.Settings) (places []place.Info) {
	for _, s := range Section.Of(p.Project) {
		places = append(places, place.Info{Name: s.Name, Kind: Kind, Where: s.Database.Name + "/" + s.Table})
	}
	return places
}

func (t *Tables) noteDeleted(table string, rows int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.deleted == nil {
		t.deleted = map[string]uint64{}
	}
	t.deleted[table] += uint64(rows)
}

// Deleted counts a table's rows that this process has deleted.
func (t *Tables) Deleted(table string) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.deleted[table]
}

func (t *Tables) newPass(s *Settings, p *project.Settings, caller access.Caller) *pass {
	return &pass{Tables: t, settings: s, project: p, caller: caller}
}

// keepersFirst puts a table before those whose rows it keeps, so that what it lets go of goes in the same sweep.
func keepersFirst(tables []*Settings) (ordered []*Settings) {
	seen := map[*Settings]bool{}
	var add func(*Settings)
	add = func(s *Settings) {
		if seen[s] {
			return
		}
		seen[s] = true
		for _, other := range tables {
			if slices.ContainsFunc(linkedTables(s.KeptBy), func(name string) bool { return mayBeSame(name, other.Table) }) {
				add(other)
			}
		}
		ordered = append(ordered, s)
	}
	for _, s := range tables {
		add(s)
	}
	return ordered
}

// Expire implements place.Place. A fault stops that table alone.
func (t *Tables) Expire(ctx context.Context, sweep *place.Sweep) error {
	p, now := sweep.Rules.Project, sweep.Report.At
	if !sweep.Report.DryRun {
		sweep.NoteFailure(ctx, "table deletions that were cut short", t.Settle(ctx))
	}
	tables, previews := keepersFirst(Section.Of(p.Project)), previews{}
	forecast := newFileForecast(&sweep.Counted)
	for _, s := range tables {
		var done tally
		var err error
		waits := p.Waits(s.Name, project.RuleWaiting)
		if !waits {
			pass := t.newPass(s, p, sweep.Caller)
			pass.reason, pass.dry = deletion.ByRetention, sweep.Report.DryRun
			pass.forecast = forecast
			if len(tables) > 1 {
				pass.preview = previews.of(s)
			}
			if s.expires() {
				pass.choice = s.dueAt(now, p.Zone)
			}
			done, err = pass.run(ctx)
		}
		report := retention.ChannelReport{
			Name: s.Name, Field: s.Rule.Field, Tenants: len(s.Rule.Tenants),
			Totals: retention.Totals{Deleted: done.deleted, Archived: done.archived, Archives: done.archives, Held: done.held, Failed: done.failed},
			Clocks: map[retention.Step]retention.ClockReport{
				retention.DeleteRow: {Messages: done.deleted, Held: done.held, Before: s.Rule.Cutoff(retention.DeleteRow, now)},
			},
			Table: &retention.TableReport{
				Waiting: waits, Children: done.children, Files: done.files, Referenced: done.referenced, Unreadable: done.unreadable, Busy: done.busy,
			},
		}
		if err = done.problem(err); err != nil && ctx.Err() == nil {
			report.Skip = retention.Skip{Skipped: retention.CodeTable, Cause: err.Error()}
			t.Logger.Warn("retention-skipped", "table", s.Name, "code", retention.CodeTable, "error", err)
		}
		sweep.Report.AddTable(report)
		if ctx.Err() != nil {
			break
		}
	}
	return ctx.Err()
}

// Knows reports whether a selector names a table as its channel, and whether some table has all that it asks for.
func (t *Tables) Knows(selector retention.Selector) (named, answers bool) {
	for _, s := range Section.Of(t.Settings.Current().Project) {
		named = named || s.Name == selector.Channel
		answers = answers || (s.inReach(selector) && s.lacks(selector) == "" && s.canRead(selector))
	}
	return named, answers
}

// canRead is false if a value cannot be of its field's type.
func (s *Settings) canRead(selector retention.Selector) bool {
	return !slices.ContainsFunc(selector.Where, func(term retention.Term) bool {
		_, err := s.Fields[s.field(term.Field)].Type.Normalize(term.Value, time.UTC)
		return err != nil
	})
}
