package place

import (
	"context"
	"slices"

	"ebb/archive"
	"ebb/engine/project"
	"ebb/engine/search"
	"ebb/eventlog/disk"
)

// newIndex starts the index of an archive of a channel. It returns nil where it is not
// known how the rows read today, as for a table or a channel that has left the project.
func (a *Archives) newIndex(channel string) *archive.Index {
	p := a.Settings.Current()
	// A bucket may lock what is put in it, and a locked index would keep a purge from its archive.
	if _, inBucket := p.ArchiveStore().(archive.Versioned); inBucket {
		return nil
	}
	if s := p.Schema(channel); s != nil {
		return &archive.Index{Definition: s.Derivation}
	}
	return nil
}

// indexRow adds all that a selector can ask of a row that the store has just given up, and so has read by today's definitions.
func (a *Archives) indexRow(x *archive.Index, row *archive.Row) {
	for _, values := range row.Fields {
		x.Add(values...)
	}
	for _, values := range row.Added {
		x.Add(values...)
	}
	x.Add(row.Tenants...)
	a.indexOwner(x, row, row.Tenant, row.Key)
}

// indexReading is indexRow for a row that was read from its archive.
func (a *Archives) indexReading(x *archive.Index, row *archive.Row, r *project.Reading) {
	for _, field := range slices.Concat(r.Fields.Values, r.Fields.Added) {
		x.Add(field.Values...)
	}
	x.Add(r.Secret.Tenants...)
	a.indexOwner(x, row, r.Secret.Tenant, r.Secret.Key)
}

func (a *Archives) indexOwner(x *archive.Index, row *archive.Row, tenant, key string) {
	x.Unparsed = x.Unparsed || row.Unparsed
	x.Add(tenant, key)
	if key != "" {
		// A purge knows the records whose older versions it wants only by their tags.
		tag := a.Store.Tags.Key(row.Channel, key)
		x.Add(string(tag[:]))
	}
}

// currentIndex returns an archive's index, if it has one that was made under today's definitions.
func (a *Archives) currentIndex(ctx context.Context, file archive.File, channel string) *archive.Index {
	today := a.newIndex(channel)
	if today == nil {
		return nil
	}
	if x := file.Index(ctx, a.Settings.Current().ArchiveKeys()); x != nil && x.Definition == today.Definition {
		return x
	}
	return nil
}

// rulesOut reports whether an index shows that a query picks no row of a channel's archive, and could search every one.
func rulesOut(x *archive.Index, q *search.Query, channel string) bool {
	return x != nil && !q.CannotSearch(&archive.Row{Channel: channel, Unparsed: x.Unparsed}) && !q.MayPick(channel, x.MayHave)
}

// passesOver reports whether a purge need not open an archive. Copies of messages that match elsewhere are found by its ids.
func (p *Purge) passesOver(x *archive.Index, file *archivedFile) bool {
	if !rulesOut(x, p.Query, file.listed.Channel) || len(x.IDs) == 0 || p.store.AnyPurged(x.IDs) {
		return false
	}
	for record := range p.records {
		if x.MayHave(string(record.Key[:])) {
			return false
		}
	}
	file.ids = x.IDs
	return len(p.matching(file)) == 0
}

// writeIndex stores an archive's index. Without one, the next search only takes longer. The caller is inside Maintain.
func (a *Archives) writeIndex(ctx context.Context, file archive.File, x *archive.Index) {
	if x == nil || a.Log.Leading(ctx) != nil {
		return
	}
	if err := file.WriteIndex(ctx, a.Settings.Current().ArchiveKeys()[0], x); err != nil && ctx.Err() == nil {
		a.Deleter.Logger.Warn("an archive has no index", "file", a.AuditName(file), "error", disk.WithoutPath(err))
	}
}
