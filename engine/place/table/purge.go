package table

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"ebb/engine/deletion"
	"ebb/engine/place"
	"ebb/engine/place/table/rows"
	"ebb/engine/project"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/wait"
	"ebb/projections"
	"ebb/retention"
)

// ownCopies is what every receipt says of a table.
const ownCopies = "Ebb cannot erase the database's own pages, logs, replicas or backups"

// Find implements place.Place. A row says nothing about any message, so rows are found as they are removed.
func (*Tables) Find(context.Context, *place.Purge) error { return nil }

// purging is one table's part of a purge.
type purging struct {
	*pass
	answer *audit.Place
	// last is the latest pass, which says what is left.
	last tally
	// missingFiles sums those of all passes.
	missingFiles int
	err          error
}

// Remove implements place.Place.
func (t *Tables) Remove(ctx context.Context, p *place.Purge) error {
	settings, answers := t.Settings.Current(), place.Answers{Log: t.Log, Store: t.Store}
	selector := projections.SelectorOf(p.Query.Selector)
	var tables []*purging
	previews, shared := previews{}, sharedFiles{}
	for _, s := range keepersFirst(Section.Of(settings.Project)) {
		if !s.inReach(selector) || !p.Caller.SeesChannel(s.Name) {
			continue
		}
		answer, final, err := answers.Begin(p, s.Name, Kind)
		if err != nil {
			return err
		}
		pass := t.newPass(s, settings, p.Caller)
		switch lack := s.lacks(selector); {
		case final:
		case lack != "":
			answer.Notes = append(answer.Notes, place.LacksNote+lack)
			answer.Untied, _ = pass.countRows(ctx) // the note stands without the number
		case settings.Waits(s.Name, project.RuleWaiting):
			p.CannotSearch(s.Name, Kind, 1, "the table waits for `ebb retention --accept`")
		default:
			pass.choice = s.pickedBy(selector, p.Caller.Sees)
			pass.reason, pass.detail, pass.dry = deletion.ByPurge, p.BatchDetail(), p.Preview
			pass.preview, pass.shared = previews.of(s), shared
			tables = append(tables, &purging{pass: pass, answer: answer})
		}
	}
	purgeTogether(ctx, tables)
	forecast := newFileForecast(&p.Counted)
	for _, table := range tables {
		if table.err == nil && table.dry && table.settings.Files != nil {
			table.err = table.previewFiles(ctx, forecast)
		}
	}
	for _, table := range tables {
		if table.err == nil {
			table.err = table.account(ctx, selector)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if table.err != nil {
			p.CannotSearch(table.settings.Name, Kind, 1, table.err.Error())
		}
		if err := answers.End(p, table.answer, table.last.holds, table.err == nil); err != nil {
			return err
		}
	}
	return nil
}

// purgeTogether passes over each table, and again while rows were only locked, or were kept by rows that have gone since.
func purgeTogether(ctx context.Context, tables []*purging) {
	const mostRounds, mostWaits = 100, 5
	for round, waits, progress := 0, 0, true; round < mostRounds; round++ {
		again := slices.DeleteFunc(slices.Clone(tables), func(t *purging) bool {
			mayHelp := (t.last.busy > 0 && waits < mostWaits) || (t.last.referenced > 0 && progress)
			return round > 0 && (t.err != nil || !mayHelp)
		})
		if len(again) == 0 {
			return
		}
		if !progress {
			waits++
			wait.Sleep(ctx, wait.Backoff(waits, 50*time.Millisecond, time.Second))
		}
		progress = false
		for _, t := range again {
			before := t.answer.Erased
			if t.dry { // each pass counts the same rows again
				t.answer.Erased, t.answer.Children = 0, 0
			}
			t.last, t.err = t.run(ctx)
			t.answer.Erased += t.last.deleted
			t.answer.Children += t.last.children
			t.answer.Files += t.last.files
			t.missingFiles += t.last.missingFiles
			progress = progress || t.answer.Erased > before
		}
	}
}

// previewFiles has a pass of its own, once it is known which rows would go, since the forecast must see each row once.
func (t *purging) previewFiles(ctx context.Context, forecast *fileForecast) error {
	t.forecast = forecast
	found, err := t.run(ctx)
	t.answer.Files = found.files
	t.missingFiles = found.missingFiles
	if found.uncounted != nil {
		t.answer.Notes = append(t.answer.Notes, "the files that its rows name could not be counted: "+found.uncounted.Error())
	}
	return err
}

// account says what is left.
func (t *purging) account(ctx context.Context, selector retention.Selector) (err error) {
	a, last := t.answer, t.last
	note := func(count int, why string) {
		if count > 0 {
			a.Notes = append(a.Notes, fmt.Sprintf("%d left: %s", count, why))
		}
	}
	a.Held, a.Failed, a.Unsearched = last.held, last.failed+last.busy+last.referenced, last.keyless
	note(last.failed, last.cause)
	note(last.busy, busyCause)
	for _, cause := range slices.Sorted(maps.Keys(last.referencedFor)) {
		note(last.referencedFor[cause], cause)
	}
	note(last.keyless, "their key is NULL")
	owed, err := t.owedFiles(t.settings.Name)
	if err != nil {
		return err
	}
	owed = slices.DeleteFunc(owed, func(f owedFile) bool { return !t.picksOwed(selector, f.Tenant, f.Fields) })
	if !t.dry {
		a.Failed += len(owed)
		note(len(owed), "files of deleted rows, which each sweep tries again to remove")
	}
	if t.missingFiles > 0 {
		a.Notes = append(a.Notes, missingFilesNote(t.missingFiles))
	}
	if n := t.shared.leftBy(t.settings.Name); n > 0 {
		a.Notes = append(a.Notes, fmt.Sprintf("%d of the files that its rows named are also named by rows that stay, which keep them", n))
	}
	a.Notes = append(a.Notes, last.triggers...)
	a.Notes = append(a.Notes, ownCopies)
	if selector.Tenant != "" {
		a.Untied, err = t.countRows(ctx, rows.Blank(t.settings.field(t.settings.Tenant)))
	}
	return err
}

func missingFilesNote(count int) string {
	return fmt.Sprintf("%d of the files that its rows named were not there", count)
}

func (p *pass) picksOwed(selector retention.Selector, tenant string, fields event.Fields) bool {
	return p.comparerOf(p.settings.Name).matches(selector, rowValues{tenant: tenant, fields: fields}, false)
}

func (p *pass) countRows(ctx context.Context, filters ...rows.Filter) (int, error) {
	w, err := p.connect(ctx)
	if err != nil {
		return 0, err
	}
	defer w.table.Close()
	return w.table.Count(ctx, filters...)
}
