// Package search owns finding stored messages: the filters and selectors that users write, and the
// rows that they pick. Whether one row matches is retention.Selector's to say.
package search

import (
	"maps"
	"slices"
	"strings"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/config"
	"ebb/engine/fault"
	"ebb/engine/format"
	"ebb/engine/format/formats"
	"ebb/engine/project"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
	"ebb/retention"
)

// Finder turns filters and selectors into queries.
type Finder struct {
	Store    *projections.Store
	Settings *project.Tracker
	Auditor  *auditlog.Auditor
	// Elsewhere reports whether a selector's channel is a table, and whether a place outside the store could answer it.
	Elsewhere func(retention.Selector) (named, answers bool)
}

// Query is a filter or a selector, checked against the channels.
type Query struct {
	finder *Finder
	// Selector is what a hold or a purge stores, and selector its matcher.
	event.Selector
	selector retention.Selector
	Filter   projections.Filter
	// text is looked for in content, in lower case.
	text []byte
	// tenants, unless nil, is the only tenants that the caller may see.
	tenants []keys.Tag

	defined map[string]event.Defined
	tenant  keys.Tag
	// stored has the forms of each term's value in each channel in reach, and tags what stands for each form.
	stored map[storedValue][]string
	tags   map[storedValue]valueTags
	// lacking is the channels in reach that lack a field which they once had, or which others of their format have.
	lacking map[string]string
	// descendants is set if the selector follows messages into some channel in reach.
	descendants bool
}

// storedValue is a value of a channel's field.
type storedValue struct{ channel, field, value string }

// valueTags are the tags that stand for a value on a row, by the field's role.
type valueTags struct{ field, key, tenant keys.Tag }

// Query is for holds, purges and exports, which follow a message to those that were made from it.
func (finder *Finder) Query(caller access.Caller, s event.Selector) (*Query, error) {
	return finder.query(caller, s, scope{descendants: true})
}

// Everywhere is Query for a hold, a purge or an export, which a table or another system may answer instead.
func (finder *Finder) Everywhere(caller access.Caller, s event.Selector) (*Query, error) {
	isTable, answered := finder.Elsewhere(projections.SelectorOf(s))
	if isTable && !answered && s.Message == 0 {
		return nil, fault.Errorf(fault.Usage, "no-field",
			"table %s does not have that tenant or field, or the value is not of its type", s.Channel).
			WithHint("see its `fields` and `tenant` in ebb.yaml")
	}
	return finder.query(caller, s, scope{descendants: true, table: isTable && answered, answeredElsewhere: answered})
}

// scope is how far a query looks beyond the messages of the channel that it names.
type scope struct {
	// descendants follows a message to those that were made from it.
	descendants bool
	// table is set if the selector's channel is a table, and answeredElsewhere if a table or an eraser can answer it.
	table, answeredElsewhere bool
}

// query refuses a selector that no channel could answer: it must never quietly match nothing.
func (finder *Finder) query(caller access.Caller, s event.Selector, within scope) (*Query, error) {
	q := &Query{
		finder: finder, Selector: s, selector: projections.SelectorOf(s), tenant: finder.Store.TenantTag(s.Tenant),
		lacking: map[string]string{},
	}
	q.defined = projections.Look(finder.Store, func(s *event.Checkpoint) map[string]event.Defined { return maps.Clone(s.Defined) })
	if _, known := q.defined[s.Channel]; s.Channel != "" && !known && !within.table {
		return nil, fault.NoSuchChannel(s.Channel)
	}
	for _, tenant := range caller.Tenants {
		q.tenants = append(q.tenants, finder.Store.TenantTag(tenant))
	}
	var reach []event.Defined
	for _, name := range slices.Sorted(maps.Keys(q.defined)) {
		descends := within.descendants && slices.Contains(q.defined[name].Ancestors, s.Channel)
		if (s.Channel == "" || s.Channel == name || descends) && caller.SeesChannel(name) {
			q.descendants = q.descendants || within.descendants && len(q.defined[name].Ancestors) > 0
			reach = append(reach, q.defined[name])
		}
	}
	formats := map[event.Format]bool{}
	q.Filter.Channels = []string{}
	for _, d := range reach {
		if q.lacks(d) == "" {
			q.Filter.Channels = append(q.Filter.Channels, d.Channel)
			formats[d.Format] = true
		}
	}
	if len(formats) == 0 && q.namesValue() && !q.onlyFolders() && !within.answeredElsewhere {
		return nil, q.unanswerable(reach)
	}
	for _, d := range reach {
		if lack := q.lacks(d); lack != "" && (formats[d.Format] || q.onceHad(d)) {
			q.lacking[d.Channel] = lack
		}
	}
	q.readTenant()
	if err := q.readValues(); err != nil && !within.answeredElsewhere {
		return nil, err
	}
	q.chooseTags()
	if len(q.Filter.Channels) == len(q.defined) {
		q.Filter.Channels = nil
	}
	return q, nil
}

// looksIn reports whether the query reads a channel's rows.
func (q *Query) looksIn(channel string) bool {
	return q.Filter.Channels == nil || slices.Contains(q.Filter.Channels, channel)
}

// Channels returns the channels whose rows the query reads, in order.
func (q *Query) Channels() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(q.defined)), func(name string) bool { return !q.looksIn(name) })
}

// namesValue reports whether the selector has a tenant or a field's value.
func (q *Query) namesValue() bool { return q.Tenant != "" || len(q.Where) > 0 }

// lacks names what the selector asks for and a channel does not have.
func (q *Query) lacks(d event.Defined) string {
	if q.Tenant != "" && d.Tenant == "" {
		return "a tenant"
	}
	for _, t := range q.Where {
		if !slices.Contains(d.Fields, t.Field) {
			return "the field " + t.Field
		}
	}
	return ""
}

// onceHad reports whether a channel has had, at some time, each thing that the selector asks for.
func (q *Query) onceHad(d event.Defined) bool {
	d.Fields = slices.Concat(d.Fields, d.FormerFields)
	if d.HadTenant {
		d.Tenant = "any"
	}
	return q.lacks(d) == ""
}

// ReachesDescendants reports whether the selector can pick messages that were made from others.
func (q *Query) ReachesDescendants() bool { return q.descendants }

// ReachesChannel reports whether the selector can pick a message of a channel.
func (q *Query) ReachesChannel(name string) bool {
	return q.Channel == "" || q.Channel == name || q.descendants && slices.Contains(q.defined[name].Ancestors, q.Channel)
}

// ReachesIDsFrom reports whether the selector can pick a message of a channel whose id is first or higher.
// An older version of a record has a lower id than the one that is named, and a descendant a higher one.
func (q *Query) ReachesIDsFrom(channel string, first uint64) bool {
	return q.Message == 0 || q.Message >= first || q.descendants && len(q.defined[channel].Ancestors) > 0
}

// ReachesFolders reports whether the selector names a tenant and nothing else.
func (q *Query) ReachesFolders() bool {
	return q.Tenant != "" && q.Message == 0 && q.Channel == "" && len(q.Where) == 0
}

func (q *Query) onlyFolders() bool {
	p := q.finder.Settings.Current()
	byTenant := func(f config.Folder) bool { return f.TenantDirs }
	return q.ReachesFolders() && slices.ContainsFunc(slices.Concat(p.Folders, p.RemoteFolders), byTenant)
}

func (q *Query) unanswerable(reach []event.Defined) error {
	var fields []string
	for _, d := range reach {
		fields = append(fields, d.Fields...)
	}
	slices.Sort(fields)
	what := "all of those fields"
	hint := "the fields are: " + strings.Join(slices.Compact(fields), ", ")
	if lack := q.lacks(event.Defined{Fields: fields, Tenant: "any"}); lack != "" {
		what = lack
	} else if q.Tenant != "" && !slices.ContainsFunc(reach, func(d event.Defined) bool { return d.Tenant != "" }) {
		what = "a tenant"
		hint = "name one of its fields under `tenant:` in a channel.yaml"
	}
	if len(fields) == 0 {
		hint = "declare it under `fields:` in a channel.yaml"
	}
	if q.Channel != "" {
		return fault.Errorf(fault.Usage, "no-field", "channel %s does not have %s", q.Channel, what).WithHint(hint)
	}
	return fault.Errorf(fault.Usage, "no-field", "no channel has %s", what).WithHint(hint)
}

// readTenant takes the padding off the tenant's name, if no channel in reach could have stored it with that.
func (q *Query) readTenant() {
	var forms []string
	for _, name := range q.Filter.Channels {
		form, _ := formats.Stored(q.defined[name].Format).Normalize(format.Text, q.Tenant) // any text is valid
		forms = append(forms, form)
	}
	if forms = slices.Compact(forms); len(forms) == 1 && forms[0] != "" {
		q.selector.Tenant, q.tenant = forms[0], q.finder.Store.TenantTag(forms[0])
	}
}

// readValues works out how each channel in reach stores each value. It refuses a value that none can.
func (q *Query) readValues() error {
	q.stored, q.tags = map[storedValue][]string{}, map[storedValue]valueTags{}
	tags := q.finder.Store.Tags
	for _, t := range q.selector.Where {
		readable := false
		for _, name := range q.Filter.Channels {
			forms := q.finder.Store.Forms(name, t)
			q.stored[storedValue{name, t.Field, t.Value}] = forms
			for _, form := range forms {
				q.tags[storedValue{name, t.Field, form}] = valueTags{
					tags.Field(t.Field, form), tags.Key(name, form), q.finder.Store.TenantTag(form),
				}
				readable = true
			}
		}
		if !readable && len(q.Filter.Channels) > 0 {
			d := q.defined[q.Filter.Channels[0]]
			_, err := formats.Stored(d.Format).Normalize(format.Type(d.Types[slices.Index(d.Fields, t.Field)]), t.Value)
			return fault.Errorf(fault.Usage, fault.CodeBadRequest, "the value for %s: %v", t.Field, err)
		}
	}
	return nil
}

// forms implements retention.Forms.
func (q *Query) forms(channel string, t retention.Term) []string {
	if forms, known := q.stored[storedValue{channel, t.Field, t.Value}]; known {
		return forms
	}
	return q.finder.Store.Forms(channel, t)
}

// chooseTags gives the filter the tags that every channel in reach has in the index, the rarest first.
func (q *Query) chooseTags() {
	channels := q.Filter.Channels
	for _, t := range q.selector.Where {
		forms := project.FormsIn(channels, t, q.forms)
		unindexed := func(name string) bool { return !slices.Contains(q.defined[name].Index, t.Field) }
		switch {
		case len(forms) != 1:
		case len(channels) == 1 && q.defined[channels[0]].Key == t.Field:
			q.Filter.Tags = slices.Insert(q.Filter.Tags, 0, q.finder.Store.Tags.Key(channels[0], forms[0]))
		case !slices.ContainsFunc(channels, unindexed):
			q.Filter.Tags = append(q.Filter.Tags, q.finder.Store.Tags.Field(t.Field, forms[0]))
		}
	}
	if q.Tenant != "" {
		q.Filter.Tags = append(q.Filter.Tags, q.tenant)
	} else if len(q.tenants) == 1 {
		q.Filter.Tags = append(q.Filter.Tags, q.tenants[0])
	}
}
