package project

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"ebb/engine/format"
	"ebb/eventlog/event"
)

// A message can have field values that are not in its body: those that a script noted, those of
// an edited output, and those of the messages that it was made from. Holds and purges go by them all.

func union(a, b []string) []string {
	for _, value := range b {
		if !slices.Contains(a, value) {
			a = append(slices.Clip(a), value)
		}
	}
	return a
}

// withValues returns the list with more values for a field. It changes nothing that the list shares.
func withValues(list []event.Field, more event.Field) []event.Field {
	i := slices.IndexFunc(list, func(f event.Field) bool { return f.Name == more.Name })
	if i < 0 {
		return append(slices.Clip(list), more)
	}
	list = slices.Clone(list)
	list[i].Values = union(list[i].Values, more.Values)
	return list
}

// Note keeps what a transform left in ctx.meta. What it put under the name of an
// indexed field, or of one with no path, can be searched for beside the value as received.
func (s *Schema) Note(fields *event.Fields, meta []byte) {
	fields.Meta = meta
	for _, noted := range s.searchable(meta) {
		if !slices.Contains(fields.Get(noted.Name), noted.Values[0]) {
			fields.Values = withValues(fields.Values, noted)
		}
	}
}

func (s *Schema) searchable(meta []byte) (noted []event.Field) {
	for key, value := range gjson.ParseBytes(meta).ForEach {
		indexed := slices.Contains(s.index, key.Str)
		i := s.set.Index(key.Str)
		scalar := value.Type == gjson.String || value.Type == gjson.Number
		if scalar && value.String() != "" && (indexed || i >= 0 && s.Settings.Fields[i].FromMeta) {
			text, err := s.Format.Normalize(format.Text, value.String())
			if err == nil {
				noted = append(noted, event.Field{Name: key.Str, Values: []string{text}, Indexed: indexed})
			}
		}
	}
	return noted
}

// NoteLater adds to a stored message's ctx.meta what a response script set. What can be searched for outlasts a replay.
func (s *Schema) NoteLater(fields *event.Fields, changed map[string]json.RawMessage) {
	meta := map[string]json.RawMessage{}
	_ = json.Unmarshal(fields.Noted(), &meta) // it was written as an object
	maps.Copy(meta, changed)
	fields.Meta, _ = json.Marshal(meta)
	encoded, _ := json.Marshal(changed)
	s.Add(fields, s.searchable(encoded))
}

// Add gives a message values that are not in its body, and that it keeps whenever the body is read again.
func (s *Schema) Add(fields *event.Fields, more []event.Field) {
	for _, f := range more {
		f.Indexed = slices.Contains(s.index, f.Name)
		fields.Added = withValues(fields.Added, f)
		fields.Values = withValues(fields.Values, f)
	}
}

// KeepUnread gives fields that were just read all that the stored ones have from elsewhere than the body.
func (s *Schema) KeepUnread(fields *event.Fields, stored event.Fields) {
	fields.Source = stored.Source
	fields.Lookups = stored.Lookups
	fields.Reply = stored.Reply
	s.Add(fields, stored.Added)
}

// Inherit gives a message its ancestors' tenants, the nearest first. That one is its own, unless it names one.
func (r *Reading) Inherit(tenants []string) {
	r.Secret.Tenants = tenants
	if r.Secret.Tenant == "" && len(tenants) > 0 {
		r.Secret.Tenant = tenants[0]
	}
}

// defineInherited adds the fields and the tenant that a channel's messages have from their ancestors.
// They stay after a route is removed, since the messages do.
func (s *Schema) defineInherited(d *event.Defined, last event.Defined) {
	d.Ancestors, d.Inherited = last.Ancestors, last.Inherited
	for _, ancestor := range s.ancestors {
		d.Ancestors = union(d.Ancestors, []string{ancestor.Name})
		d.Tenant = cmp.Or(d.Tenant, ancestor.Tenant)
		for _, spec := range ancestor.Fields {
			d.Inherited = union(d.Inherited, []string{spec.Name})
		}
	}
	if slices.Contains(d.Inherited, last.Tenant) {
		d.Tenant = cmp.Or(d.Tenant, last.Tenant)
	}
	// An ancestor wrote each value by its own type and format, so any form of it may be stored here.
	for _, name := range d.Inherited {
		if i := slices.Index(d.Fields, name); i >= 0 {
			d.Types[i] = ""
		} else {
			d.Fields = append(d.Fields, name)
			d.Types = append(d.Types, "")
		}
	}
}
