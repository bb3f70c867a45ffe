package place

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"ebb/archive"
	"ebb/engine/deletion"
	"ebb/engine/format/formats"
	"ebb/engine/project"
	"ebb/eventlog/audit"
	"ebb/eventlog/crash"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// archivedCopy is what is kept in memory of one line of an archive: enough to ask about any hold, placed at any time.
type archivedCopy struct {
	id      uint64
	channel string
	// key is set if the line is a version of a record, and current if it was the current one.
	key     keys.Tag
	current bool
	// today is how it reads by today's definitions, and then how it was archived.
	today, then copyReading
	match       copyMatch
	// ancestors are the messages that it was made from, tenants their tenants, and links the tags of those.
	ancestors []event.Ancestor
	links     []keys.Tag
	tenants   []string
	// dropped is set if the line was archived after the message's content had gone.
	dropped bool
	// matcher and rowKey are set if the line is a table's row, and inTable is what holds the row that has that key now.
	matcher RowMatcher
	rowKey  string
	inTable projections.Holding
}

type copyReading struct {
	tenant string
	// fields is an encoded event.Fields, which takes a third of the memory.
	fields []byte
}

func newCopyReading(r project.Reading) copyReading {
	return copyReading{r.Secret.Tenant, event.Marshal(&event.Fields{Values: r.Fields.Values})}
}

// copyMatch says why a line is of interest, if it is.
type copyMatch int

const (
	noMatch copyMatch = iota
	// asStray is a copy of a message that another purge barred.
	asStray
	// byID is a copy of a message that matches elsewhere.
	byID
	// asVersion is an older version of a record that matches.
	asVersion
	byItself
)

// archivedFile is an archive, with what reading it found.
type archivedFile struct {
	archive.File
	// listed is its entry on the inventory, with no File if it has none.
	listed    event.ArchiveListed
	auditName string

	ids    audit.Ranges
	copies []*archivedCopy
	// blind is the messages that may match without the selector being able to tell.
	blind audit.Ranges
	err   error
}

// ReadCopy reads an archived message as it was archived and, where it still
// can, by today's definitions, which may have changed since.
func (a *Archives) ReadCopy(row *archive.Row) (today, then project.Reading) {
	if row.ID >= event.FirstRowID {
		return rowReading(a.Rows.Reread(row)), rowReading(row.Fields, row.Tenant)
	}
	then.Secret = event.Secret{Tenant: row.Tenant, Key: row.Key, Hold: row.Hold, Tenants: row.Tenants}
	for _, ref := range row.Refs {
		then.Secret.Refs = append(then.Secret.Refs, event.Ref(ref))
	}
	if !row.Clock.IsZero() {
		then.Secret.Clock = new(row.Clock.UnixMilli())
	}
	stored := formats.Stored(event.ParseFormat(row.Format))
	if !row.ContentDropped.IsZero() {
		project.Renormalize(stored, &then.Secret, &then.Fields)
		then.Fields = a.Store.LastingFields(row.Channel, then.Secret)
		return then, then
	}
	index := a.Store.Defined(row.Channel).Index
	for _, name := range slices.Sorted(maps.Keys(row.Fields)) {
		then.Fields.Values = append(then.Fields.Values, event.Field{
			Name: name, Values: row.Fields[name], Indexed: slices.Contains(index, name),
		})
	}
	for _, name := range slices.Sorted(maps.Keys(row.Added)) {
		then.Fields.Added = append(then.Fields.Added, event.Field{Name: name, Values: row.Added[name]})
	}
	then.Fields.Source = row.Source
	then.Fields.Lookups = row.Lookups
	then.Fields.Reply = row.Reply
	project.Renormalize(stored, &then.Secret, &then.Fields)
	if s := a.Settings.Current().Schema(row.Channel); s != nil {
		if today = s.Read(row.Body); today.Unparsed == nil {
			s.Note(&today.Fields, row.Meta)
			s.KeepUnread(&today.Fields, then.Fields)
			today.Inherit(row.Tenants)
			return today, then
		}
	}
	return then, then
}

// rowReading is the reading of a table's row.
func rowReading(fields map[string][]string, tenant string) (r project.Reading) {
	r.Secret.Tenant = tenant
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		r.Fields.Values = append(r.Fields.Values, event.Field{Name: name, Values: fields[name]})
	}
	return r
}

func (a *Archives) newCopy(row *archive.Row, today, then project.Reading) *archivedCopy {
	c := &archivedCopy{
		id: row.ID, channel: row.Channel, today: newCopyReading(today), then: newCopyReading(then),
		ancestors: row.Ancestors, tenants: row.Tenants, dropped: !row.ContentDropped.IsZero(),
	}
	for _, tenant := range row.Tenants {
		c.links = append(c.links, a.Store.TenantTag(tenant))
	}
	if row.ID >= event.FirstRowID {
		c.rowKey = a.Rows.ArchivedKey(row)
		c.matcher = a.Rows.Matcher(row)
	}
	if today.Secret.Key != "" {
		c.key = a.Store.Tags.Key(row.Channel, today.Secret.Key)
		c.current = row.Superseded.IsZero()
	}
	return c
}

// HoldsOn returns what holds an archived message.
func (a *Archives) HoldsOn(holds *projections.Holds, row *archive.Row, today, then project.Reading) (projections.Holding, error) {
	return a.newCopy(row, today, then).holding(a.Store, holds)
}

// HoldsOnUnstored returns what holds a message that has no id.
func HoldsOnUnstored(
	store *projections.Store, holds *projections.Holds, channel string, r project.Reading,
) (projections.Holding, error) {
	reading := newCopyReading(r)
	c := archivedCopy{channel: channel, today: reading, then: reading}
	if r.Secret.Key != "" {
		c.key = store.Tags.Key(channel, r.Secret.Key)
	}
	return c.holding(store, holds)
}

// holding returns a hold that covers the copy by either definitions, or whatever holds the record that it is a version of.
func (c *archivedCopy) holding(store *projections.Store, holds *projections.Holds) (holding projections.Holding, err error) {
	for i, r := range []copyReading{c.today, c.then} {
		if holds.None() {
			break
		}
		ids, err := holds.Matching(projections.Subject{
			ID: c.id, Channel: c.channel, Tenant: store.TenantTag(r.tenant), Ancestors: c.ancestors, Links: c.links,
			TenantNames: append([]string{r.tenant}, c.tenants...), Untyped: i > 0,
			Fields: func() (event.Fields, error) { return event.Unmarshal[event.Fields](r.fields) },
		})
		if err != nil {
			return holding, err
		}
		holding.IDs = append(holding.IDs, ids...)
	}
	if c.matcher != nil && !holds.None() {
		fields, err := event.Unmarshal[event.Fields](c.today.fields)
		if err != nil {
			return holding, err
		}
		for _, tenant := range slices.Compact([]string{c.today.tenant, c.then.tenant}) {
			holding.IDs = c.matcher.AddHolds(holding.IDs, holds, tenant, fields)
		}
	}
	if c.rowKey != "" {
		return projections.Holding{IDs: append(holding.IDs, c.inTable.IDs...), Field: c.inTable.Field}, nil
	}
	stored, err := store.Row(c.id)
	if err == nil && stored == nil && c.key != (keys.Tag{}) {
		stored, err = c.currentVersion(store)
	}
	if err != nil || stored == nil {
		return holding, err
	}
	more, err := holds.On(stored)
	return projections.Holding{IDs: append(holding.IDs, more.IDs...), Field: more.Field}, err
}

// askTable notes what holds the rows of which an archive has copies. One may have been restored, or never deleted.
func (a *Archives) askTable(ctx context.Context, file *archivedFile) error {
	var rowKeys []string
	for _, c := range file.copies {
		if c.rowKey != "" {
			rowKeys = append(rowKeys, c.rowKey)
		}
	}
	if len(rowKeys) == 0 {
		return nil
	}
	table := file.copies[0].channel
	held, err := a.Rows.HeldRows(ctx, table, rowKeys)
	if err != nil {
		return fmt.Errorf("archived rows are kept until the table %s can say which are held: %w", table, err)
	}
	for _, c := range file.copies {
		c.inTable = held[c.rowKey]
	}
	return nil
}

// currentVersion returns the stored record that the copy is a version of, or nil. Another tenant's is not.
func (c *archivedCopy) currentVersion(store *projections.Store) (*projections.Row, error) {
	tenant := store.TenantTag(c.today.tenant)
	row, err := store.CurrentOf(c.channel, c.key, tenant)
	if row == nil || row.Tenant != tenant {
		return nil, err
	}
	return row, err
}

// read fills in an archive's ids, and its copies that match. An archive that cannot be read to its end has only its err.
func (a *Archives) read(ctx context.Context, file *archivedFile, match func(*archive.Row, project.Reading) copyMatch) {
	var ids []uint64
	var copies []*archivedCopy
	file.ids, file.copies = nil, nil
	for row, err := range file.Rows(ctx, a.Settings.Current().ArchiveKeys(), archive.BodyOnly) {
		if file.err = cmp.Or(err, ctx.Err()); file.err != nil {
			return
		}
		today, then := a.ReadCopy(&row)
		ids = append(ids, row.ID)
		if why := match(&row, today); why != noMatch {
			c := a.newCopy(&row, today, then)
			c.match = why
			copies = append(copies, c)
		}
	}
	file.ids, file.copies = audit.RangesOf(ids...), copies
}

// KeyWhole is the detail that says whether nothing was left of an archive.
const KeyWhole = "whole"

// destroy has Delete take out of an archive those of some messages that go, and returns them. If a hold that
// is placed meanwhile covers one, it tries again without that one. A dry run only says which would go.
func (a *Archives) destroy(
	ctx context.Context, b deletion.Batch, file *archivedFile, ids []uint64, goes func(uint64, *projections.Holds) (bool, error), dryRun bool,
) (audit.Ranges, error) {
	dropHeld := func(holds *projections.Holds) (unchanged bool, err error) {
		before := len(ids)
		ids = slices.DeleteFunc(ids, func(id uint64) bool {
			free, failure := goes(id, holds)
			err = cmp.Or(err, failure)
			return !free
		})
		return len(ids) == before, err
	}
	holds, err := a.Store.CurrentHolds()
	if err == nil {
		_, err = dropHeld(holds)
	}
	if err == nil && (len(ids) > 0 || len(file.ids) == 0) {
		err = checkUnlocked(ctx, file.File, dryRun)
	}
	b.Channel = a.Store.KnownChannel(file.listed.Channel)
	b.Detail["file"] = audit.Text(file.auditName)
	for err == nil {
		going := audit.RangesOf(ids...)
		if dryRun || len(going) == 0 && len(file.ids) > 0 {
			return going, nil
		}
		b.Detail[KeyWhole] = audit.Bool(going.Count() == file.ids.Count())
		b.Copies = &deletion.Copies{Action: audit.ArchiveDelete, IDs: going, Free: dropHeld, Destroy: func() error {
			if b.Reason == deletion.ByPurge {
				crash.At("purge.archive")
			}
			return a.recordKept(b, a.takeOut(ctx, file, going))
		}}
		var result deletion.Result
		if result, err = a.Deleter.Delete(ctx, b); err == nil && !result.Kept {
			return going, nil
		}
	}
	return nil, err
}

func (a *Archives) takeOut(ctx context.Context, file *archivedFile, going audit.Ranges) error {
	all := a.Settings.Current().ArchiveKeys()
	if going.Count() < file.ids.Count() {
		// Or a copy that is put back with its old time, before the next sweep, would pass for the file that Ebb last saw.
		if file.listed.File != "" && !file.listed.Changed {
			file.listed.Changed = true
			if err := a.Log.Append(new(file.listed)); err != nil {
				return err
			}
		}
		_, err := file.Rewrite(ctx, all, all[0], func(id uint64) bool { return !going.Contains(id) })
		return err
	}
	// A bucket may lock an emptied copy in its turn. If a stop leaves the file off the inventory, Tidy lists it again.
	if _, versioned := file.Store.(archive.Versioned); versioned {
		return a.removeFile(ctx, file)
	}
	// Emptied first, so that after any stop a file that is not on the inventory holds nothing, and one that is, exists.
	if err := file.Empty(ctx, all, all[0]); err != nil {
		return err
	}
	return a.removeFile(ctx, file)
}

// removeFile takes an empty archive off the inventory, and then out of the store.
func (a *Archives) removeFile(ctx context.Context, file *archivedFile) error {
	if file.listed.File != "" {
		if err := a.Log.Append(&event.ArchiveRemoved{File: file.listed.File}); err != nil {
			return err
		}
	}
	return file.Delete(ctx)
}
