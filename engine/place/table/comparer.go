package table

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"ebb/engine/format"
	"ebb/engine/place/table/catalog"
	"ebb/engine/place/table/spelling"
	"ebb/eventlog/event"
	"ebb/projections"
	"ebb/retention"
)

// asTenant stands in a field's place for a row's tenant. No field has this name.
const asTenant = ""

// comparer matches selectors and holds with a table's rows, live or archived, in every spelling that a column takes.
// It is safe for concurrent use.
type comparer struct {
	settings *Settings
	zone     *time.Location
	// kinds lacks a field whose column's type is not known, as when the database cannot be reached.
	kinds map[string]spelling.Kind
	// instants has the fields whose column the database writes in UTC. It is nil if the types are not known.
	instants map[string]bool
	// tenants has the rule's names for the tenants with periods of their own.
	tenants map[canonicalValue]string
	index   atomic.Pointer[holdIndex]
}

// canonicalValue is a field's value, apart from its spelling.
type canonicalValue struct {
	field string
	kind  spelling.Kind
	text  string
}

// rowValues is as much of a row as a selector asks about.
type rowValues struct {
	tenant string
	fields event.Fields
	// lacks names the fields of which nothing is known, because the row was archived without their columns.
	lacks []string
}

func (v rowValues) of(field string) []string {
	if field == asTenant {
		return []string{v.tenant}
	}
	return v.fields.Get(field)
}

// newComparer takes the fields' columns, or nil if they are not known.
func newComparer(s *Settings, columns []catalog.Column, zone *time.Location) *comparer {
	c := &comparer{settings: s, zone: zone, kinds: map[string]spelling.Kind{}, tenants: map[canonicalValue]string{}}
	if columns != nil {
		c.instants = map[string]bool{}
	}
	for i, f := range s.Fields {
		if columns != nil {
			c.kinds[f.Name] = spelling.Of(columns[i])
			c.instants[f.Name] = columns[i].Class == catalog.Instant
		}
		switch f.Type {
		case format.Datetime:
			c.kinds[f.Name] = spelling.Time
		case format.Bool:
			c.kinds[f.Name] = spelling.Bool
		}
	}
	if kind, known := c.kinds[s.Tenant]; known {
		c.kinds[asTenant] = kind
	}
	for name, period := range s.Rule.Tenants {
		for _, value := range c.readings(asTenant, name) {
			// Of two names for one tenant, the longer period applies.
			if other, taken := c.tenants[value]; !taken || period > s.Rule.Tenants[other] {
				c.tenants[value] = name
			}
		}
	}
	return c
}

// readings returns what a typed text stands for, as each kind of value that it can be.
func (c *comparer) readings(field, typed string) (values []canonicalValue) {
	for _, kind := range spelling.Kinds {
		if text, ok := kind.Canonical(typed, c.zone); ok {
			values = append(values, canonicalValue{field, kind, text})
		}
	}
	return values
}

// canonical reads a stored text as a kind of value or, if it is not one, as text.
func (c *comparer) canonical(field string, kind spelling.Kind, stored string) canonicalValue {
	if text, ok := kind.CanonicalStored(stored, c.zone); ok {
		return canonicalValue{field, kind, text}
	}
	return canonicalValue{field, spelling.Text, stored}
}

// kindsOf returns the kind of a stored value. With inDoubt, a column of unknown type may be of any.
func (c *comparer) kindsOf(field, stored string, inDoubt bool) []spelling.Kind {
	kind, known := c.kinds[field]
	if !known && inDoubt {
		return spelling.Kinds
	}
	return []spelling.Kind{kind.Stored(stored)}
}

// nameInRule returns a tenant as the rule's `tenants` spell it.
func (c *comparer) nameInRule(tenant string) string {
	if len(c.tenants) == 0 {
		return tenant
	}
	return cmp.Or(c.tenants[c.canonical(asTenant, c.kinds[asTenant].Stored(tenant), tenant)], tenant)
}

// has reports whether a field has a typed value or, with inDoubt, whether it may have.
func (c *comparer) has(row rowValues, field, typed string, inDoubt bool) bool {
	for _, stored := range row.of(field) {
		for _, kind := range c.kindsOf(field, stored, inDoubt) {
			if kind.Same(stored, typed, c.zone) {
				return true
			}
		}
	}
	return inDoubt && slices.Contains(row.lacks, field)
}

// matches reports whether a selector picks a row or, with inDoubt, whether it may.
func (c *comparer) matches(selector retention.Selector, row rowValues, inDoubt bool) bool {
	subject := retention.Subject{
		Channel:  c.settings.Name,
		OfTenant: func(tenant string) bool { return c.has(row, asTenant, tenant, inDoubt) },
		Has:      func(field, value string) (bool, error) { return c.has(row, field, value, inDoubt), nil },
	}
	asTyped := func(_ string, t retention.Term) []string { return []string{t.Value} }
	picked, _ := selector.Matches(subject, asTyped) // only Has could fail
	return picked
}

// holdIndex files each hold that names a value under its first, so that a row costs the same however many there are.
type holdIndex struct {
	holds     *projections.Holds
	selectors map[uint64]retention.Selector
	byValue   map[canonicalValue][]uint64
	byField   map[string][]uint64
}

func (c *comparer) indexOf(holds *projections.Holds) *holdIndex {
	if x := c.index.Load(); x != nil && x.holds == holds {
		return x
	}
	x := &holdIndex{holds, map[uint64]retention.Selector{}, map[canonicalValue][]uint64{}, map[string][]uint64{}}
	for id, selector := range holds.Selectors() {
		first := retention.Term{Field: asTenant, Value: selector.Tenant}
		if len(selector.Where) > 0 {
			first = selector.Where[0]
		}
		if first == (retention.Term{}) || !c.settings.inReach(selector) {
			continue
		}
		x.selectors[id] = selector
		x.byField[first.Field] = append(x.byField[first.Field], id)
		for _, value := range c.readings(first.Field, first.Value) {
			x.byValue[value] = append(x.byValue[value], id)
		}
	}
	c.index.Store(x)
	return x
}

// addHolds adds to some ids those of the holds that name a value which a row has, or may have.
func (c *comparer) addHolds(ids []uint64, row rowValues, holds *projections.Holds) []uint64 {
	x := c.indexOf(holds)
	var candidates []uint64
	for field, naming := range x.byField {
		if slices.Contains(row.lacks, field) {
			candidates = append(candidates, naming...)
		}
		for _, stored := range row.of(field) {
			for _, kind := range c.kindsOf(field, stored, true) {
				candidates = append(candidates, x.byValue[c.canonical(field, kind, stored)]...)
			}
		}
	}
	for _, id := range candidates {
		if !slices.Contains(ids, id) && c.matches(x.selectors[id], row, true) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
