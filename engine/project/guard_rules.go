package project

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ebb/engine/config"
	"ebb/eventlog/event"
	"ebb/projections"
	"ebb/retention"
)

// Carried is the origin of a setting that is in force only because it once was in the files.
const Carried = "no longer in the files"

const projectKey = "project"

func channelKey(name string) string { return "channels/" + name }

// projectRecord is what the log keeps of the settings in ebb.yaml by which data is kept.
type projectRecord struct {
	// Rule is for a channel that is new.
	Rule    retention.Rule  `json:"rule,omitzero"`
	Archive *config.Archive `json:"archive,omitempty"`
	// TenantDirs is the folders whose files a hold on a tenant keeps.
	TenantDirs []string `json:"tenantDirs,omitempty"`
}

// channelRecord is what the log keeps of the settings by which a channel's messages are kept.
type channelRecord struct {
	retention.Written
	KeepsEmptied bool `json:"keepsEmptied,omitempty"`
	// Expected is set while the channel is in the project, or a hold waits for it to come back.
	Expected bool `json:"expected,omitempty"`
	// Storage is empty unless the channel sets its own.
	Storage config.Storage `json:"storage,omitempty"`
	definitions
}

// guardChannels keeps in force, for every channel that the log or the project knows, the protections that have vanished.
func guardChannels(p *config.Project, l *Ledger) {
	names := slices.Collect(maps.Keys(l.state.Defined))
	for _, c := range p.Channels {
		names = append(names, c.Name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		g := channelGuard{Ledger: l, project: p, name: name, settings: p.Channel(name)}
		g.run()
	}
}

// channelGuard is guardChannels for one channel.
type channelGuard struct {
	*Ledger
	project *config.Project
	name    string
	// settings is nil for a channel that has left the project.
	settings    *config.Channel
	before, now channelRecord
}

func (g *channelGuard) run() {
	g.now.Project = g.Tagged(g.project.Written)
	if g.settings != nil {
		g.now.Channel = g.Tagged(g.settings.Written)
	}
	g.recall()
	g.keepRule()
	g.keepEmptiedRows()
	if g.settings == nil {
		g.now.definitions, g.now.Storage = g.before.definitions, g.before.Storage
		g.Removed[g.name] = g.inForce()
		g.noteHoldsOnRemoved()
	} else {
		g.now.Expected = true
		g.keepStorage()
		g.keepDefinitions()
		g.settings.Retention = g.inForce()
	}
	g.Record(channelKey(g.name), g.now)
}

// recall reads what was in force.
func (g *channelGuard) recall() {
	switch defined := g.state.Defined[g.name]; {
	case g.Recorded(channelKey(g.name), &g.before):
	case g.Predates(g.name):
		if g.settings == nil || longestClocks(g.settings.Retention) != defined.Rule {
			g.before.Channel = ruleOf(defined.Rule)
		}
		if g.settings == nil {
			g.before.Tenant = defined.Tenant
		}
		g.before.KeepsEmptied = g.hasEmptiedRows()
	default:
		var recorded projectRecord
		g.Recorded(projectKey, &recorded)
		g.before.Project = recorded.Rule
	}
}

// dropped notes a vanished setting that stays in force.
func (g *channelGuard) dropped(format string, args ...any) {
	if g.settings != nil || g.totals().Rows > 0 {
		g.Wait(Waiting{Name: g.name, Change: fmt.Sprintf(format, args...)})
	}
}

func (g *channelGuard) totals() projections.Totals {
	g.fail(g.store.Flushed())
	totals, err := g.store.Totals()
	g.fail(err)
	return totals[g.name]
}

func (g *channelGuard) keepRule() {
	if g.Accepted(g.name) {
		return
	}
	before := g.before.Written
	if g.before.Tenant == "" {
		before.Project.Tenants = nil
	}
	var carried []retention.Setting
	g.now.Written, carried = retention.Carry(before, g.now.Written)
	var said []string
	for _, s := range carried {
		said = append(said, describeSetting(s, before, g.settings == nil))
		if g.settings != nil {
			markCarried(&g.settings.Origins, s.Key)
		}
	}
	for _, text := range slices.Compact(said) {
		g.dropped("%s", text)
	}
}

func describeSetting(s retention.Setting, from retention.Written, removed bool) string {
	rule, where := from.Channel, "is gone from its channel.yaml"
	if s.InProject {
		rule, where = from.Project, "is gone from ebb.yaml"
	} else if removed {
		where = "went when the channel was removed"
	}
	values := map[string]string{"field": rule.Field, "hold": rule.Hold}
	for key, period := range rule.Periods() {
		values[key] = period.String()
	}
	if strings.HasPrefix(s.Key, "tenants.") {
		return fmt.Sprintf("a tenant's period of %s %s", values[s.Key], where)
	}
	return fmt.Sprintf("the retention setting `%s: %s` %s", s.Key, values[s.Key], where)
}

func markCarried(o *config.Origins, key string) {
	switch key {
	case "content":
		o.Content = Carried
	case "failed":
		o.Failed = Carried
	case "metadata", "field", "after":
		o.Retention, o.Metadata = Carried, Carried
	case "hold":
	default:
		o.Tenants = Carried
	}
}

// hasEmptiedRows reports whether the shorthand of format 1 kept, or would keep, rows of the channel for ever.
func (g *channelGuard) hasEmptiedRows() bool {
	if g.settings != nil && g.settings.Storage != config.StorageKeep {
		return g.settings.Storage == config.StorageDropAfterDelivery
	}
	return g.totals().Dropped > 0
}

func (g *channelGuard) keepEmptiedRows() {
	rule := g.now.InForce()
	g.now.KeepsEmptied = g.before.KeepsEmptied && !rule.Block && !g.Accepted(g.name)
	if g.now.KeepsEmptied && rule.Metadata != retention.Forever {
		const change = "this release also deletes, on the channel's period, rows whose content was dropped"
		g.Wait(Waiting{Name: g.name, Code: RuleWaiting, Change: change})
	}
}

func (g *channelGuard) keepStorage() {
	c := g.settings
	byLifetime := []config.Storage{config.StorageNone, config.StorageDropAfterDelivery, config.StorageKeep}
	switch {
	case strings.HasPrefix(c.Origins.Storage, c.File.Path):
		g.now.Storage = c.Storage
	case slices.Index(byLifetime, c.Storage) < slices.Index(byLifetime, g.before.Storage) && !g.Accepted(g.name):
		g.now.Storage = g.before.Storage
		c.Storage, c.Origins.Storage = g.before.Storage, Carried
		g.dropped("`storage: { content: %s }` is gone from its channel.yaml", c.Storage)
	}
}

// inForce returns the channel's rule, with the name of each tenant that the files still name.
func (g *channelGuard) inForce() retention.Rule {
	rule := g.now.InForce()
	rule.KeepsEmptied = g.now.KeepsEmptied
	if g.now.Tenant == "" {
		rule.Tenants = nil
	}
	rule.Tenants = maps.Clone(rule.Tenants)
	names := slices.Collect(maps.Keys(g.project.Written.Tenants))
	if g.settings != nil {
		names = slices.AppendSeq(names, maps.Keys(g.settings.Written.Tenants))
	}
	for _, name := range names {
		if period, set := rule.Tenants[g.TenantTag(name)]; set {
			delete(rule.Tenants, g.TenantTag(name))
			rule.Tenants[name] = period
		}
	}
	return rule
}

// Tagged returns a rule that names its tenants by their tags.
func (l *Ledger) Tagged(rule retention.Rule) retention.Rule {
	named := rule.Tenants
	if len(named) > 0 {
		rule.Tenants = map[string]retention.Period{}
	}
	for name, period := range named {
		rule.Tenants[l.TenantTag(name)] = period
	}
	return rule
}

// RecordsArchive reports whether the rules that a log last recorded have an archive.
func RecordsArchive(state event.Checkpoint) bool {
	var recorded projectRecord
	_ = json.Unmarshal([]byte(state.Rules[projectKey]), &recorded) // none is recorded in a store of format 1
	return recorded.Archive != nil
}

// guardProject keeps in force an archive, and a folder's tenantDirs, that have vanished.
func guardProject(p *config.Project, l *Ledger) {
	var before projectRecord
	l.Recorded(projectKey, &before)
	now := projectRecord{Rule: l.Tagged(p.Written)}
	if !l.Accepted("") && slices.ContainsFunc(l.Waiting, func(w Waiting) bool { return w.Code == RuleDropped }) {
		kept, _ := retention.Carry(retention.Written{Project: before.Rule}, retention.Written{Project: now.Rule})
		now.Rule = kept.Project
	}
	if p.Archive == nil && before.Archive != nil && !p.Encryption.None && !l.Accepted("") {
		p.Archive, p.Origins.Archive = before.Archive, Carried
		p.Archive.Keep = retention.Forever
		if p.Archive.Connection == "" && !filepath.IsAbs(p.Archive.Dir) {
			p.Archive.Dir = filepath.Join(p.Dir, p.Archive.Dir)
		}
		l.Wait(Waiting{Change: "the archive is gone from ebb.yaml"})
	}
	if p.Archive != nil {
		now.Archive = new(*p.Archive)
		// A folder inside the project moves with it.
		if inside, err := filepath.Rel(p.Dir, p.Archive.Dir); err == nil && filepath.IsLocal(inside) && p.Archive.Connection == "" {
			now.Archive.Dir = inside
		}
	}
	for i := range p.Folders {
		f := &p.Folders[i]
		if !f.TenantDirs && !f.TenantDirsWritten && slices.Contains(before.TenantDirs, f.Name) && !l.Accepted(f.Name) {
			f.TenantDirs = true
			l.Wait(Waiting{Name: f.Name, Change: "`tenantDirs`, by which a hold keeps a tenant's files, is gone from ebb.yaml"})
		}
		if f.TenantDirs {
			now.TenantDirs = append(now.TenantDirs, f.Name)
		}
	}
	l.Record(projectKey, now)
}

// longestClocks is what format 1 recorded of a rule: the longest that it keeps anything on each clock. Zero is without end.
func longestClocks(r retention.Rule) event.Clocks {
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

// ruleOf keeps everything at least as long as the rule that the clocks were taken from.
func ruleOf(c event.Clocks) retention.Rule {
	period := func(ms int64) retention.Period {
		return cmp.Or(retention.Period(time.Duration(ms)*time.Millisecond), retention.Forever)
	}
	return retention.Rule{Content: period(c.Content), Metadata: period(c.Metadata), Failed: period(c.Failed)}
}
