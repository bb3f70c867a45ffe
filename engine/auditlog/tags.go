package auditlog

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strings"

	"ebb/archive"
	"ebb/engine/project"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Tags returns the tags by which entries name a tenant, if any, and field values.
func (a *Auditor) Tags(tenant string, terms []event.Term) (tags []string) {
	tagger := projections.Tagger{Tagger: a.Log.Root.Audit}
	if tenant != "" {
		tag := tagger.Tenant(tenant)
		tags = append(tags, hex.EncodeToString(tag[:]))
	}
	for _, t := range terms {
		tag := tagger.Field(t.Field, t.Value)
		tags = append(tags, hex.EncodeToString(tag[:]))
	}
	return tags
}

// SubjectTags returns the tags of whom messages are about.
func (a *Auditor) SubjectTags(rows ...*projections.Row) (tags []string, err error) {
	for _, row := range rows {
		fields, err := a.Store.Fields(row)
		if row.Dropped != 0 {
			var secret event.Secret
			secret, err = a.Store.Secret(row)
			fields = a.Store.LastingFields(row.Channel, secret)
		}
		if projections.UnlessGone(err) != nil {
			return nil, err
		}
		for _, f := range fields.Values {
			tags = append(tags, a.FieldTags(row.Channel, f.Name, f.Values)...)
		}
	}
	return tags, nil
}

// CopyTags is SubjectTags for a line of an archive.
func (a *Auditor) CopyTags(row *archive.Row) (tags []string) {
	// A line with no content has no fields, and still says whose it is.
	tags = a.Tags(row.Tenant, nil)
	if key := a.Store.Defined(row.Channel).Key; key != "" && row.Key != "" {
		tags = append(tags, a.FieldTags(row.Channel, key, []string{row.Key})...)
	}
	for name, values := range row.Fields {
		tags = append(tags, a.FieldTags(row.Channel, name, values)...)
	}
	return tags
}

// FieldTags passes over the fields that a retention rule reads, which name nobody.
func (a *Auditor) FieldTags(channel, name string, values []string) []string {
	if s := a.Settings.Current().Schema(channel); s != nil {
		if rule := &s.Settings.Retention; name == rule.Field || name == rule.Hold {
			return nil
		}
	}
	terms := make([]event.Term, len(values))
	for i, value := range values {
		terms[i] = event.Term{Field: name, Value: value}
	}
	return a.Tags("", terms)
}

// TagChoices returns the audit tags of a selector: one item for its tenant, and
// one for each term with the tags of the value's forms joined by "|".
func (a *Auditor) TagChoices(s event.Selector) []string {
	choices := a.Tags(s.Tenant, nil)
	for _, t := range projections.SelectorOf(s).Where {
		channels := projections.Look(a.Store, func(c *event.Checkpoint) (names []string) {
			for name, d := range c.Defined {
				if cmp.Or(s.Channel, name) == name && slices.Contains(d.Fields, t.Field) {
					names = append(names, name)
				}
			}
			return names
		})
		forms := project.FormsIn(channels, t, a.Store.Forms)
		if len(forms) == 0 {
			forms = []string{t.Value}
		}
		var stored []event.Term
		for _, form := range forms {
			stored = append(stored, event.Term{Field: t.Field, Value: form})
		}
		choices = append(choices, strings.Join(a.Tags("", stored), "|"))
	}
	return choices
}

// keyChoices is the detail that says which of an entry's tags stand for one value. It is left out if each has one tag.
const keyChoices = "tagChoices"

// Selecting makes an entry name what a selector asks for, by tags.
func (a *Auditor) Selecting(entry audit.Entry, s event.Selector) audit.Entry {
	choices := a.TagChoices(s)
	var tags []string
	for _, choice := range choices {
		tags = append(tags, strings.Split(choice, "|")...)
	}
	if len(tags) > len(choices) {
		entry.Detail[keyChoices] = audit.List(choices...)
	}
	entry.Message = s.Message
	return Tagged(entry, tags)
}

// TagChoicesOf returns the tagChoices of the selector that an entry names.
func TagChoicesOf(entry audit.Entry) []string {
	if choices := entry.Detail[keyChoices].List(); len(choices) > 0 {
		return choices
	}
	return entry.Detail.Tags()
}

// KeyRecords is the detail that has the RecordTag of each record that was purged, or whose hold field an entry is about.
const KeyRecords = "records"

// RecordTag stands for one tenant's record, whatever its version.
func (a *Auditor) RecordTag(channel string, secret event.Secret) string {
	tag := a.Log.Root.Audit.Tag("record", channel, secret.Tenant, secret.Key)
	return hex.EncodeToString(tag[:])
}

// TenantTag is the tag by which an entry names a selector's tenant, and the log a closed one.
func (a *Auditor) TenantTag(tenant string) string {
	return cmp.Or(a.Tags(strings.TrimSpace(tenant), nil)...)
}

// TenantChoices returns every tag by which an entry may name a tenant, joined by "|": as a
// selector's tenant, or as the value of any field that is some channel's tenant.
func (a *Auditor) TenantChoices(tenant string) string {
	var tags []string
	for _, form := range []string{tenant, strings.TrimSpace(tenant)} {
		var terms []event.Term
		for _, field := range a.TenantFields() {
			terms = append(terms, event.Term{Field: field, Value: form})
		}
		tags = append(tags, a.Tags(form, terms)...)
	}
	return strings.Join(tags, "|")
}

// TenantFields returns the fields that are some channel's tenant.
func (a *Auditor) TenantFields() []string {
	return projections.Look(a.Store, func(c *event.Checkpoint) (fields []string) {
		for _, d := range c.Defined {
			if d.Tenant != "" && !slices.Contains(fields, d.Tenant) {
				fields = append(fields, d.Tenant)
			}
		}
		return fields
	})
}
