package place

import (
	"context"

	"ebb/archive"
	"ebb/engine/auditlog"
	"ebb/engine/project"
	"ebb/eventlog/event"
	"ebb/projections"
)

// SearchValues shows a search the archived messages until it is done. It reports whether it could read every file.
func (a *Archives) SearchValues(ctx context.Context, l Listing, search *auditlog.ValueSearch) (readAll bool) {
	readAll = l.Err == nil
	keys := a.Settings.Current().ArchiveKeys()
	for _, file := range l.Files {
		if search.Done() {
			break
		}
		if file.Folder() == archive.AuditChannel {
			continue
		}
		for row, err := range file.Rows(ctx, keys, archive.BodyOnly) {
			readAll = readAll && err == nil
			if err != nil || search.See(a.valuesOf(&row)) {
				break
			}
		}
	}
	return readAll
}

// valuesOf returns a line's values, both as it was archived and by today's definitions.
func (a *Archives) valuesOf(row *archive.Row) projections.Values {
	if row.ID >= event.FirstRowID && a.Rows == nil { // a restore opens no table
		return ValuesOf(rowReading(row.Fields, row.Tenant))
	}
	today, then := a.ReadCopy(row)
	return append(ValuesOf(today), ValuesOf(then)...)
}

// ValuesOf returns the values that were read from a message.
func ValuesOf(r project.Reading) projections.Values {
	return projections.NewValues(r.Fields, append([]string{r.Secret.Tenant}, r.Secret.Tenants...)...)
}
