package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"ebb/engine/config"
	"ebb/eventlog/event"
	"ebb/projections"
	"ebb/retention"
)

// clocksOf gives the longest that a rule keeps anything on each clock. Zero is without end.
func clocksOf(r retention.Rule) event.Clocks {
	ms := func(p retention.Period) int64 {
		if !p.Finite() {
			return 0
		}
		return p.Duration().Milliseconds()
	}
	row := r.Metadata
	for _, p := range r.Tenants {
		row = max(row, p)
	}
	if r.Field != "" {
		row = retention.Forever // the field may name any time
	}
	return event.Clocks{Content: ms(r.Content), Metadata: ms(row), Failed: ms(r.Failed)}
}

// lastRule keeps everything at least as long as the rule that the clocks were taken from.
func lastRule(c event.Clocks) retention.Rule {
	period := func(ms int64) retention.Period {
		return cmp.Or(retention.Period(time.Duration(ms)*time.Millisecond), retention.Forever)
	}
	return retention.Rule{Content: period(c.Content), Metadata: period(c.Metadata), Failed: period(c.Failed)}
}

// rules is the retention rule in force for every channel that is in the project or has messages.
type rules struct {
	project *project
	totals  map[string]projections.Totals
	of      map[string]retention.Rule
	// orphaned is the removed channels that the project's rule would cut short, and that are kept instead.
	orphaned []string
}

func (e *Engine) rules() (*rules, error) {
	if err := e.store.Flushed(); err != nil {
		return nil, err
	}
	totals, err := e.store.Totals()
	if err != nil {
		return nil, err
	}
	r := &rules{project: e.project(), totals: totals, of: map[string]retention.Rule{}}
	for _, c := range r.project.Channels {
		rule := c.Retention
		// Rows that never had content would otherwise outlast the shorthand for ever.
		rule.Block = rule.Block || c.Storage == config.StorageNone
		r.of[c.Name] = rule
	}
	for name := range totals {
		if _, ok := r.of[name]; ok {
			continue
		}
		if r.of[name] = r.project.Retention; r.project.Retention.Shortens(lastRule(e.defined(name).Rule)) {
			r.of[name], r.orphaned = retention.Rule{Metadata: retention.Forever}, append(r.orphaned, name)
		}
	}
	return r, nil
}

func (e *Engine) defined(channel string) event.Defined {
	return projections.Look(e.store, func(s *event.Checkpoint) event.Defined { return s.Defined[channel] })
}

func (r *rules) names() []string { return slices.Sorted(maps.Keys(r.of)) }

func (r *rules) reader(store *projections.Store) *projections.Retention {
	grace := retention.DefaultPeriod
	if r.project.Retention.Metadata.Finite() {
		grace = r.project.Retention.Metadata
	}
	return store.Retention(func(channel string) retention.Rule { return r.of[channel] }, grace)
}

// referrers returns the channels whose records keep those of one channel.
func (r *rules) referrers(channel string) (names []string) {
	for _, c := range r.project.Channels {
		if slices.ContainsFunc(c.Refs, func(ref config.Ref) bool { return ref.Channel == channel }) {
			names = append(names, c.Name)
		}
	}
	return names
}

// inOrder lists the channels for a sweep: each after those that refer to it,
// so that what they let go of goes in the same sweep.
func (r *rules) inOrder() (channels []retention.Channel) {
	seen := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		if seen[name] {
			return
		}
		seen[name] = true
		for _, referrer := range r.referrers(name) {
			visit(referrer)
		}
		channels = append(channels, retention.Channel{Name: name, Rule: r.of[name]})
	}
	for _, name := range r.names() {
		visit(name)
	}
	return channels
}

func (p *project) folders() (folders []retention.Folder) {
	for _, f := range p.Folders {
		folders = append(folders, retention.Folder{Name: f.Name, Dir: f.Dir, After: f.After, TenantDirs: f.TenantDirs})
	}
	return folders
}
