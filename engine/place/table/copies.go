package table

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/connection/database"
	"ebb/engine/format"
	"ebb/engine/place"
	"ebb/engine/place/table/rows"
	"ebb/engine/project"
	"ebb/eventlog/event"
	"ebb/projections"
	"ebb/retention"
)

// ArchivedKey returns an archived row's key as a JSON list, or "" if its table has left the project or the row lacks
// a column of today's key.
func (t *Tables) ArchivedKey(row *archive.Row) string {
	s := Named(t.Settings.Current().Project, row.Channel)
	if s == nil {
		return ""
	}
	values := make([]string, len(s.Key))
	for column, value := range gjson.GetBytes(row.Body, "row").ForEach {
		if i := slices.IndexFunc(s.Key, func(name string) bool { return strings.EqualFold(name, column.Str) }); i >= 0 {
			values[i] = value.Raw
		}
	}
	if slices.Contains(values, "") {
		return ""
	}
	return "[" + strings.Join(values, ",") + "]"
}

// HeldRows returns what holds each row that is in a table under one of the keys, which ArchivedKey gave.
func (t *Tables) HeldRows(ctx context.Context, table string, keys []string) (map[string]projections.Holding, error) {
	p := t.Settings.Current()
	s := Named(p.Project, table)
	if s == nil {
		return nil, nil
	}
	// The edit that waits may be the one that drops the hold column.
	if p.Waits(table, project.RuleWaiting) {
		return nil, errors.New("it waits for `ebb retention --accept`")
	}
	holds, err := t.Store.CurrentHolds()
	if err != nil || s.Rule.Hold == "" && holds.None() {
		return nil, err
	}
	w, err := t.newPass(s, p, access.System()).connect(ctx)
	if err != nil {
		return nil, err
	}
	defer w.table.Close()
	wanted, asked := make([]database.Row, len(keys)), map[string]string{}
	for i, key := range keys {
		for _, value := range gjson.Parse(key).Array() {
			wanted[i] = append(wanted[i], database.FromJSON(value))
		}
		asked[rows.KeyText(wanted[i])] = key
	}
	held := map[string]projections.Holding{}
	for part := range slices.Chunk(wanted, w.table.PartSize()) {
		heads, err := w.table.Heads(ctx, part)
		if err != nil {
			return nil, err
		}
		for _, head := range heads {
			if held[asked[rows.KeyText(head.Key)]], err = w.reader.holding(head.Values, holds); err != nil {
				return nil, err
			}
		}
	}
	return held, nil
}

// Reread gives an archived row the fields and the tenant that its table has today, beside those that it had.
func (t *Tables) Reread(row *archive.Row) (fields map[string][]string, tenant string) {
	c := t.comparerOf(row.Channel)
	s := c.settings
	fields, tenant = map[string][]string{}, row.Tenant
	maps.Copy(fields, row.Fields)
	for column, value := range gjson.GetBytes(row.Body, "row").ForEach {
		for _, f := range s.Fields {
			// Without its column's type, a time could be read in the wrong zone.
			zoneUnknown := f.Type == format.Datetime && c.instants == nil
			if !strings.EqualFold(f.Column, column.Str) || (zoneUnknown && len(fields[f.Name]) > 0) {
				continue
			}
			zone := c.zone
			if c.instants[f.Name] {
				zone = time.UTC
			}
			text, _ := f.Type.Normalize(rows.Text(database.FromJSON(value)), zone) // what cannot be read has no value
			if text != "" && !slices.Contains(fields[f.Name], text) {
				fields[f.Name] = append(slices.Clip(fields[f.Name]), text)
			}
			if f.Name == s.Tenant {
				tenant = text
			}
		}
	}
	return fields, tenant
}

// LearnTypes implements place.TableRows. A table that cannot be asked is reported when its own rows are searched.
func (t *Tables) LearnTypes(ctx context.Context, selector retention.Selector) {
	p := t.Settings.Current()
	for _, s := range Section.Of(p.Project) {
		if !s.inReach(selector) || s.lacks(selector) != "" {
			continue
		}
		if w, err := t.newPass(s, p, access.System()).connect(ctx); err == nil {
			w.table.Close()
		}
	}
}

// remember keeps a comparer for its table's archived rows.
func (t *Tables) remember(c *comparer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.comparers == nil {
		t.comparers = map[string]*comparer{}
	}
	t.comparers[c.settings.Name] = c
}

// comparerOf knows no column's type if the catalogue has not been read under today's settings, and no field if the
// table has left the project.
func (t *Tables) comparerOf(table string) *comparer {
	p := t.Settings.Current()
	t.mu.Lock()
	c := t.comparers[table]
	t.mu.Unlock()
	s := Named(p.Project, table)
	if c != nil && (c.settings == s || (s == nil && c.settings.Table == "")) {
		return c
	}
	c = newComparer(cmp.Or(s, &Settings{Name: table}), nil, p.Zone)
	t.remember(c)
	return c
}

// archivedRow implements place.RowMatcher.
type archivedRow struct {
	comparer *comparer
	lacks    []string
}

// Matcher implements place.TableRows. A row lacks a field if it has neither that field's column, which may have been
// renamed or added since, nor a value that was archived under the field's name.
func (t *Tables) Matcher(row *archive.Row) place.RowMatcher {
	c := t.comparerOf(row.Channel)
	unread := slices.DeleteFunc(slices.Clone(c.settings.Fields), func(f Field) bool { return len(row.Fields[f.Name]) > 0 })
	if len(unread) > 0 {
		for column := range gjson.GetBytes(row.Body, "row").ForEach {
			unread = slices.DeleteFunc(unread, func(f Field) bool { return strings.EqualFold(f.Column, column.Str) })
		}
	}
	matcher := archivedRow{comparer: c}
	for _, f := range unread {
		matcher.lacks = append(matcher.lacks, f.Name)
		if f.Name == c.settings.Tenant && row.Tenant == "" {
			matcher.lacks = append(matcher.lacks, asTenant)
		}
	}
	return matcher
}

func (a archivedRow) Picks(selector retention.Selector, tenant string, fields event.Fields) (picks, inDoubt bool) {
	row := rowValues{tenant, fields, a.lacks}
	if a.comparer.matches(selector, row, false) {
		return true, false
	}
	return false, a.comparer.matches(selector, row, true)
}

func (a archivedRow) AddHolds(ids []uint64, holds *projections.Holds, tenant string, fields event.Fields) []uint64 {
	return a.comparer.addHolds(ids, rowValues{tenant, fields, a.lacks}, holds)
}
