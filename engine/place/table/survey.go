package table

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"ebb/engine/access"
	"ebb/engine/config"
	"ebb/engine/connection"
	"ebb/engine/connection/database"
	"ebb/engine/format"
	"ebb/engine/place/table/rows"
	"ebb/engine/project"
	"ebb/engine/search"
	"ebb/projections"
	"ebb/retention"
)

// Survey is what a table holds, beside its rule.
type Survey struct {
	Rows int
	// Overdue rows are past their period. Held and Referenced are among them.
	Overdue, Held, Referenced, Unreadable int
	// Oldest is the earliest time in the rule's field. OldestOverdue is of the rows that nothing keeps.
	Oldest, OldestOverdue time.Time
	// Younger and Due count, for each of some spans, the rows whose time lies within it and those that go within it.
	Younger, Due []int64
	// Err is why the rows could not all be counted.
	Err error
}

// OfTenant returns the settings as they apply to one tenant.
func (t *Tables) OfTenant(ctx context.Context, s *Settings, tenant string) *Settings {
	if len(s.Rule.Tenants) > 0 {
		t.LearnTypes(ctx, retention.Selector{Channel: s.Name})
	}
	own := *s
	own.Rule.After = cmp.Or(s.Rule.Tenants[t.comparerOf(s.Name).nameInRule(tenant)], s.Rule.After)
	own.Rule.Tenants = nil
	return &own
}

// Surveys returns each table's Survey, by name, counted as a dry run counts. It reads the rows that are due, or all of
// one tenant's. With spans, it reads every row.
func (t *Tables) Surveys(ctx context.Context, p *project.Settings, tenant string, now time.Time, spans []time.Duration) map[string]Survey {
	tables, previews, surveys := keepersFirst(Section.Of(p.Project)), previews{}, map[string]Survey{}
	for _, s := range tables {
		if tenant != "" {
			s = t.OfTenant(ctx, s, tenant)
		}
		pass := t.newPass(s, p, access.System())
		pass.dry = true
		if len(tables) > 1 {
			pass.preview = previews.of(s)
		}
		survey, err := pass.survey(ctx, tenant, now, spans)
		survey.Err = err
		surveys[s.Name] = survey
	}
	return surveys
}

func (p *pass) survey(ctx context.Context, tenant string, now time.Time, spans []time.Duration) (survey Survey, err error) {
	s := p.settings
	survey.Younger, survey.Due = make([]int64, len(spans)), make([]int64, len(spans))
	p.choice = s.dueAt(now, p.project.Zone)
	switch {
	case tenant != "" && s.Tenant == "":
		return survey, nil
	case tenant != "":
		p.choice = p.within(s, tenant)
	default:
		survey.Rows, err = p.countRows(ctx)
		if err != nil || s.Rule.Field == "" {
			return survey, err
		}
		if survey.Oldest, err = p.earliest(ctx); err != nil {
			return survey, err
		}
	}
	p.seeGoing = func(r *reader, values database.Row) {
		_, since, _ := s.Rule.Next(r.message(values))
		survey.OldestOverdue = earlier(survey.OldestOverdue, since)
	}
	p.see = func(r *reader, values database.Row, j judgement) {
		if tenant != "" && !r.isOf(values, tenant) {
			return
		}
		if tenant != "" {
			survey.Rows++
		}
		survey.Oldest = earlier(survey.Oldest, r.clockOf(values))
		if j.Verdict == retention.Goes && !isPlainPath(s.fileOf(values)) { // it is overdue, though a sweep would fail at it
			p.seeGoing(r, values)
		}
	}
	found, err := p.run(ctx)
	survey.Held, survey.Referenced, survey.Unreadable = found.held, found.referenced, found.unreadable
	survey.Overdue = found.deleted + found.held + found.referenced + found.failed
	if err != nil || len(spans) == 0 {
		return survey, err
	}
	return survey, p.chart(ctx, &survey, now, spans)
}

// within is the choice among one tenant's rows, all of which it reads.
func (c choice) within(s *Settings, tenant string) choice {
	return choice{
		filters: []rows.Filter{rows.Equal(s.field(s.Tenant), tenant)},
		judge: func(r *reader, values database.Row, holds *projections.Holds) (judgement, error) {
			if !r.isOf(values, tenant) {
				return judgement{}, nil
			}
			return c.judge(r, values, holds)
		},
	}
}

// chart asks which rows a sweep at the end of time would take, and files each under the time at which it falls due.
func (p *pass) chart(ctx context.Context, survey *Survey, now time.Time, spans []time.Duration) error {
	p.choice = p.settings.dueAt(now.Add(spans[len(spans)-1]), p.project.Zone)
	p.filters = nil
	p.see = func(r *reader, values database.Row, _ judgement) {
		clock := r.clockOf(values)
		for i, span := range spans {
			if !clock.IsZero() && clock.After(now.Add(-span)) {
				survey.Younger[i]++
			}
		}
	}
	w, err := p.connect(ctx)
	if err != nil {
		return err
	}
	defer w.table.Close()
	return w.gather(ctx, func(b *batch) error {
		for _, c := range b.rows {
			_, due, _ := p.settings.Rule.Next(w.reader.message(c.Values))
			for i, span := range spans {
				if now.Add(span).After(due) {
					survey.Due[i]++
				}
			}
		}
		return nil
	})
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// earliest is zero for a column that the database cannot sort by time. A scan reads all of such a one.
func (p *pass) earliest(ctx context.Context) (time.Time, error) {
	w, err := p.connect(ctx)
	if err != nil {
		return time.Time{}, err
	}
	defer w.table.Close()
	values, err := w.table.Least(ctx, w.reader.clock)
	if values == nil {
		return time.Time{}, err
	}
	return w.reader.clockOf(values), nil
}

// Count counts the rows that a selector picks, and names the tables that could not be searched.
func (t *Tables) Count(ctx context.Context, caller access.Caller, q *search.Query) (matched int, gaps []search.Unsearched) {
	p, selector := t.Settings.Current(), projections.SelectorOf(q.Selector)
	for _, s := range Section.Of(p.Project) {
		if !s.inReach(selector) || s.lacks(selector) != "" {
			continue
		}
		pass := t.newPass(s, p, caller)
		pass.choice, pass.dry = s.pickedBy(selector, caller.Sees), true
		found, err := pass.run(ctx)
		matched += found.deleted + found.held + found.referenced + found.failed
		if err != nil {
			gaps = append(gaps, search.Unsearched{Channel: s.Name, Kind: Kind, Count: 1, Cause: err.Error()})
		}
	}
	return matched, gaps
}

// HoldsOn returns the holds that cover any row that a selector picks. Survey reports a table that cannot be read.
func (t *Tables) HoldsOn(ctx context.Context, caller access.Caller, q *search.Query) (holds []uint64) {
	p, selector := t.Settings.Current(), projections.SelectorOf(q.Selector)
	for _, s := range Section.Of(p.Project) {
		if s.inReach(selector) && s.lacks(selector) == "" {
			pass := t.newPass(s, p, caller)
			pass.choice, pass.dry = s.pickedBy(selector, caller.Sees), true
			found, _ := pass.run(ctx)
			holds = append(holds, found.holds...)
		}
	}
	return holds
}

// TryAll checks each table against its database, and changes nothing.
func TryAll(ctx context.Context, p *config.Project) (trials []connection.Trial) {
	for _, s := range Section.Of(p) {
		var warnings []string
		trial := connection.Try(ctx, s.Name, Kind, func(ctx context.Context) (err error) {
			warnings, err = s.try(ctx, p)
			return err
		})
		trial.Warnings = warnings
		trials = append(trials, trial)
	}
	return trials
}

func (s *Settings) try(ctx context.Context, p *config.Project) (warnings []string, err error) {
	table, err := rows.Open(ctx, s.Database, s.spec())
	if err != nil {
		return nil, err
	}
	defer table.Close()
	if err := table.CheckDeletable(ctx); err != nil {
		return nil, err
	}
	if err := s.checkNamedOnce(ctx, table, p); err != nil {
		return nil, err
	}
	var searched []int
	for i, f := range s.Fields {
		if f.Type == format.Text || f.Name == s.Rule.Field {
			searched = append(searched, i)
		}
	}
	if s.Files != nil {
		searched = append(searched, len(s.Fields))
	}
	warnings, err = table.Warnings(ctx, searched)
	if err != nil || s.Rule.Field == "" {
		return warnings, err
	}
	heads, _, err := table.Scan(ctx, nil, nil, 100)
	r := newReader(s, nil, table.Columns(), time.UTC)
	for _, head := range heads {
		if value := head.Values[r.clock]; value.Kind != database.Null && r.clockOf(head.Values).IsZero() {
			return append(warnings, fmt.Sprintf("the column %s has values that are not ISO 8601 or unix milliseconds of 13 digits, and their rows are kept",
				s.Fields[r.clock].Column)), err
		}
	}
	return warnings, err
}
