package maintain

import (
	"cmp"
	"slices"
	"strings"

	"ebb/engine/auditlog"
	"ebb/engine/deletion"
	"ebb/engine/place"
	"ebb/engine/project"
	"ebb/eventlog/audit"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// picker says which of the restored messages that expired after the backup a later purge or deletion was meant for.
type picker struct {
	*Maintainer
	later *historyAfterBackup
	// byTag files each selection by one tag, so that testing a row costs the same however many there are.
	byTag map[string][]selection
	// today reads a body by the project's files, which may have fields that the backup lacks.
	today map[string]*project.Schema
	// firstLater is the first id that the backup does not have.
	firstLater uint64
	// blind has, for a channel's records or its other messages, the purges that may cover one with no sign of that.
	blind map[rowKind][]selection

	// returned is the messages that stay although a purge may cover them, and unsure has the entries of those purges.
	returned audit.Ranges
	unsure   map[uint64]bool
}

type rowKind struct {
	channel string
	record  bool
}

func (m *Maintainer) newPicker(later *historyAfterBackup) (p *picker, err error) {
	p = &picker{
		Maintainer: m, later: later, byTag: map[string][]selection{}, today: map[string]*project.Schema{},
		blind: map[rowKind][]selection{}, unsure: map[uint64]bool{},
	}
	if p.firstLater, err = m.Store.NextID(); err != nil {
		return nil, err
	}
	files := m.Settings.Current().Project
	for _, c := range files.Channels {
		if p.today[c.Name], err = project.NewSchema(files, c); err != nil {
			return nil, err
		}
	}
	channels := m.Store.State().Defined
	for _, s := range later.selections {
		for tag := range strings.SplitSeq(cmp.Or(s.Tags...), "|") {
			p.byTag[tag] = append(p.byTag[tag], s)
		}
		for channel := range channels {
			p.noteBlind(s, channel)
		}
	}
	return p, nil
}

func (p *picker) noteBlind(s selection, channel string) {
	if !slices.Contains(s.channels, channel) {
		return
	}
	records, others := rowKind{channel, true}, rowKind{channel, false}
	switch {
	case !p.canRead(s, channel):
		p.blind[records] = append(p.blind[records], s)
		p.blind[others] = append(p.blind[others], s)
	// A later version, which matched, may have gone without a trace. Every version has the same tenant.
	case len(s.fields) > 0 && s.lastUnarchived[channel] >= p.firstLater:
		p.blind[records] = append(p.blind[records], s)
	}
}

// canRead reports whether the backup or the project's files define all that a purge selected a channel's messages by.
func (p *picker) canRead(s selection, channel string) bool {
	d := p.Store.Defined(channel)
	fields, tenant := slices.Clone(d.Fields), d.Tenant
	if today := p.today[channel]; today != nil {
		tenant = cmp.Or(tenant, today.Settings.Tenant)
		for _, spec := range today.Settings.Fields {
			fields = append(fields, spec.Name)
		}
	}
	if byTenant := len(s.Tags) > len(s.fields); byTenant && tenant == "" {
		return false
	}
	return !slices.ContainsFunc(s.fields, func(name string) bool { return !slices.Contains(fields, name) })
}

// pick returns the reason for which a row must go again, or "".
func (p *picker) pick(row *projections.Row) (deletion.Reason, error) {
	reason, err := p.selected(row)
	if reason != "" || err != nil {
		return reason, err
	}
	record := row.Key != (keys.Tag{})
	unarchived := p.later.unarchived.Contains(row.ID)
	if record && unarchived {
		if purged, err := p.ofPurgedRecord(row); purged || err != nil {
			return deletion.ByPurge, err
		}
	}
	doubted := false
	for _, s := range p.blind[rowKind{row.Channel, record}] {
		if unarchived && row.ID < s.before && row.ID <= s.lastUnarchived[row.Channel] {
			p.unsure[s.entry] = true
			doubted = true
		}
	}
	if doubted {
		p.returned.Add(row.ID)
	}
	return "", nil
}

// ofPurgedRecord reports whether a row is an older version of a record that a purge covered, and no hold keeps it.
func (p *picker) ofPurgedRecord(row *projections.Row) (bool, error) {
	subject, tags, err := p.tagged(row)
	if err != nil || p.heldFrom(p.later.last.ID, subject, tags) {
		return false, err
	}
	secret, err := p.Store.Secret(row)
	if err != nil {
		return false, err
	}
	if row.ID < p.later.purgedRecords[p.Auditor.RecordTag(row.Channel, secret)] {
		return true, nil
	}
	current, err := p.Store.CurrentOf(row.Channel, row.Key, row.Tenant)
	if current == nil || current.ID == row.ID || current.Tenant != row.Tenant || !p.later.expired.Contains(current.ID) {
		return false, err
	}
	reason, err := p.selected(current)
	return reason == deletion.ByPurge, err
}

// selected returns the reason of a selection that takes in a row, or "".
func (p *picker) selected(row *projections.Row) (deletion.Reason, error) {
	subject, tags, err := p.tagged(row)
	if err != nil {
		return "", err
	}
	for _, tag := range append(tags, "") {
		for _, s := range p.byTag[tag] {
			matches := row.ID < s.before && projections.MatchesTags(s.TaggedSelector, subject, tags)
			if matches && !p.heldFrom(s.entry, subject, tags) {
				return s.reason, nil
			}
		}
	}
	return "", nil
}

// tagged returns a row as selectors of tags see it, by the backup's definitions and by today's.
func (p *picker) tagged(row *projections.Row) (subject projections.Subject, tags []string, err error) {
	values, err := p.Store.Values(row)
	if err != nil {
		return subject, nil, err
	}
	today := p.today[row.Channel]
	if today != nil && row.Dropped == 0 && today.Derivation != p.Store.Defined(row.Channel).Derivation {
		reading, err := p.readAgain(row, today)
		if err != nil {
			return subject, nil, err
		}
		values = append(values, place.ValuesOf(reading)...)
	}
	return projections.Subject{ID: row.ID, Channel: row.Channel, Ancestors: row.Ancestors}, p.Store.AuditTags(values), nil
}

// heldFrom reports whether a hold that still stands keeps a message from the deletion that an entry records. It does if
// it came first, or if the message had a copy left for it to cover.
func (p *picker) heldFrom(entry uint64, subject projections.Subject, tags []string) bool {
	archived := !p.later.unarchived.Contains(subject.ID)
	for _, hold := range p.later.holds {
		if (archived || hold.ID < entry) && projections.MatchesTags(auditlog.SelectorOf(hold), subject, tags) {
			return true
		}
	}
	return false
}

func (p *picker) readAgain(row *projections.Row, today *project.Schema) (r project.Reading, err error) {
	stored, err := p.Store.Fields(row)
	if err != nil {
		return r, err
	}
	body, err := p.Store.Content(row).Body()
	if err != nil {
		return r, err
	}
	r = today.Read(body)
	today.Note(&r.Fields, stored.Meta)
	return r, nil
}
