package project

import (
	"cmp"
	"fmt"
	"slices"

	"ebb/engine/config"
	"ebb/engine/format"
	"ebb/projections"
	"ebb/retention"
)

// definitions is the settings by which holds, references and periods find a channel's messages.
type definitions struct {
	Format   string        `json:"format,omitempty"`
	Fields   []format.Spec `json:"fields,omitempty"`
	Index    []string      `json:"index,omitempty"`
	Key      string        `json:"key,omitempty"`
	KeyScope string        `json:"keyScope,omitempty"`
	Tenant   string        `json:"tenant,omitempty"`
	Refs     []config.Ref  `json:"refs,omitempty"`
}

// keepDefinitions puts back the vanished definitions that something is kept by.
func (g *channelGuard) keepDefinitions() {
	c := g.settings
	formatVanished := c.Format != g.before.Format && !c.FormatWritten && len(c.Fields) == 0
	// The paths of one format mean nothing in another.
	if c.Format == g.before.Format || formatVanished {
		c.Fields, c.Refs = slices.Clone(c.Fields), slices.Clone(c.Refs)
		if !g.Accepted(g.name) {
			g.keepRefs()
			g.keepKey()
			g.keepTenantForPeriods()
			g.keepTenantForClosed()
		}
		g.keepForHolds()
		g.keepForPurges()
		rule := g.now.InForce()
		g.keepField(rule.Field, format.Datetime)
		g.keepField(rule.Hold, format.Bool)
		if formatVanished && len(c.Fields) > 0 {
			c.Format = g.before.Format
		}
	}
	g.now.definitions = definitions{c.Format, c.Fields, c.Index, c.Key, c.KeyScope, c.Tenant, c.Refs}
}

// keepField puts back a field that the channel had, unless it still has one of that name and, if given, that type.
func (g *channelGuard) keepField(name string, want format.Type) (putBack bool) {
	named := func(spec format.Spec) bool { return spec.Name == name }
	c := g.settings
	old, now := slices.IndexFunc(g.before.Fields, named), slices.IndexFunc(c.Fields, named)
	switch {
	case old < 0:
		return false
	case now < 0:
		c.Fields = append(c.Fields, g.before.Fields[old])
	case want != "" && c.Fields[now].Type != want:
		c.Fields[now] = g.before.Fields[old]
	default:
		return false
	}
	return true
}

// keepRefs takes a reference whose field was only renamed as still there.
func (g *channelGuard) keepRefs() {
	c := g.settings
	written := c.Refs
	for _, old := range g.before.Refs {
		same := func(ref config.Ref) bool {
			renamed := ref.Channel == old.Channel && !slices.Contains(g.before.Refs, ref)
			return ref.Field == old.Field || renamed
		}
		if !slices.ContainsFunc(written, same) {
			c.Refs = append(c.Refs, old)
			g.keepField(old.Field, "")
			g.dropped("`refs: { %s: %s }` is gone from its channel.yaml", old.Field, old.Channel)
		}
	}
}

// keepKey keeps the key by which a record is referred to, or by which its hold reaches its older versions.
func (g *channelGuard) keepKey() {
	c := g.settings
	if c.Key == "" && g.before.Key != "" && (g.now.InForce().Hold != "" || g.wasReferredTo()) {
		c.Key = g.before.Key
		g.keepField(c.Key, "")
		g.dropped("`key: %s` is gone from its channel.yaml", c.Key)
	}
	// Without it, one tenant's record could replace another's.
	if c.Key != "" && c.KeyScope == "" && g.before.KeyScope == config.KeyPerTenant {
		c.KeyScope = config.KeyPerTenant
		c.Tenant = cmp.Or(c.Tenant, g.before.Tenant)
		g.keepField(c.Tenant, "")
		g.dropped("`keyScope: tenant` is gone from its channel.yaml")
	}
}

func (g *channelGuard) wasReferredTo() bool {
	for name := range g.state.Defined {
		var other channelRecord
		g.Recorded(channelKey(name), &other)
		if slices.ContainsFunc(other.Refs, func(ref config.Ref) bool { return ref.Channel == g.name }) {
			return true
		}
	}
	return false
}

func (g *channelGuard) keepTenantForPeriods() {
	rule := g.now.InForce()
	without := rule
	without.Tenants = nil
	if without.Shortens(rule) && g.keepTenant() {
		g.dropped("`tenant: %s`, by which tenants have their own periods, is gone from its channel.yaml", g.before.Tenant)
	}
}

func (g *channelGuard) keepTenantForClosed() {
	if len(g.state.Closed) > 0 && g.keepTenant() {
		g.dropped("`tenant: %s`, by which closed tenants are refused, is gone from its channel.yaml", g.before.Tenant)
	}
}

func (g *channelGuard) keepTenant() (putBack bool) {
	if g.settings.Tenant != "" || g.before.Tenant == "" {
		return false
	}
	g.settings.Tenant = g.before.Tenant
	g.keepField(g.before.Tenant, "")
	return true
}

// keepForHolds keeps what a hold selects by, so that it goes on covering later arrivals. No consent ends that.
func (g *channelGuard) keepForHolds() {
	holds, err := g.store.Holds()
	if err != nil {
		return // nothing is deleted while a hold cannot be read
	}
	for id, s := range holds.Selectors() {
		for _, what := range g.keepSelectedBy(s) {
			change := fmt.Sprintf("%s, which hold %d selects by, is gone from its channel.yaml", what, id)
			g.Wait(Waiting{Name: g.name, Hold: id, Change: change})
		}
	}
}

// keepForPurges keeps what an unfinished purge selects by, or it could never end. That purge has its own alarm.
func (g *channelGuard) keepForPurges() {
	for _, began := range g.state.Purges {
		// One that cannot be read is the sweep's to report.
		if s, err := g.store.Selector(began.Selector); err == nil {
			g.keepSelectedBy(projections.SelectorOf(s))
		}
	}
}

// keepSelectedBy puts back what a selector needs of the channel, and names it.
func (g *channelGuard) keepSelectedBy(s retention.Selector) (putBack []string) {
	if cmp.Or(s.Channel, g.name) != g.name {
		return nil
	}
	if s.Tenant != "" && g.keepTenant() {
		putBack = append(putBack, "`tenant`")
	}
	for _, t := range s.Where {
		field, index := g.keepField(t.Field, ""), g.keepIndex(t.Field)
		if field {
			putBack = append(putBack, "the field "+t.Field)
		} else if index {
			putBack = append(putBack, "the index on "+t.Field)
		}
	}
	return putBack
}

// keepIndex puts back an index through which a value that the transform notes counts as the field's.
func (g *channelGuard) keepIndex(name string) (putBack bool) {
	c := g.settings
	if c.Transform == "" || !slices.Contains(g.before.Index, name) || slices.Contains(c.Index, name) {
		return false
	}
	c.Index = append(slices.Clone(c.Index), name)
	return true
}

// noteHoldsOnRemoved makes a wait of a hold on a channel that has left, since under a new name its messages are not held.
func (g *channelGuard) noteHoldsOnRemoved() {
	holds, err := g.store.Holds()
	if err != nil || !g.before.Expected || g.Accepted(g.name) {
		return
	}
	for id, s := range holds.Selectors() {
		if s.Channel == g.name && s.Message == 0 {
			g.now.Expected = true
			change := fmt.Sprintf("the channel, which hold %d selects by, was removed or renamed", id)
			g.Wait(Waiting{Name: g.name, Hold: id, Change: change})
		}
	}
}
