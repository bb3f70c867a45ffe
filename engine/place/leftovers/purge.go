package leftovers

import (
	"cmp"
	"context"
	"time"

	"ebb/engine/deletion"
	"ebb/engine/place"
	"ebb/projections"
)

// Find implements place.Place. A file says nothing about a stored message, so files are searched as they are changed.
func (*Leftovers) Find(context.Context, *place.Purge) error { return nil }

// Remove implements place.Place. It takes the matching messages out of each file, and must come before their rows go.
func (l *Leftovers) Remove(ctx context.Context, p *place.Purge) error {
	return l.search(ctx, p, func(taking *purging) chooser { return taking })
}

// search takes a purge's selector through every folder in its reach.
func (l *Leftovers) search(ctx context.Context, p *place.Purge, choose func(*purging) chooser) error {
	settings := l.Settings.Current()
	reportSourceVersions(ctx, p, settings)
	// A source's own folder comes first, so that a file which is set aside meanwhile is found in one or the other.
	owed, err := l.searchSources(ctx, p, settings, choose)
	if err != nil {
		return err
	}
	for _, r := range Rules(settings) {
		if cmp.Or(p.Query.Channel, r.Channel) != r.Channel {
			continue
		}
		taking := &purging{Purge: p, store: l.Store, rule: r, now: l.Deleter.Now(), owed: owed[r.Channel]}
		batch := deletion.Batch{Caller: p.Caller, Reason: deletion.ByPurge, Detail: p.BatchDetail()}
		pass := &folderPass{
			Leftovers: l, rule: r, schema: settings.Schema(r.Channel), batch: batch, dryRun: p.Preview,
			choose: choose(taking),
		}
		err := pass.run(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			p.CannotSearch(r.Name, place.KindLeftovers, 1, "the folder could not be searched: "+err.Error())
			p.Await("the folder " + r.Name)
		}
		if pass.listed > 0 || r.Kept {
			taking.answer(pass)
		}
		// A later run of the purge searches the folder again. That is safe, since it passes over newer files.
		if err := (place.Answers{Log: l.Deleter.Log, Store: l.Store}).AddEarlier(p, r.Name, place.KindLeftovers); err != nil {
			return err
		}
	}
	return nil
}

// purging chooses the messages that a purge picks.
type purging struct {
	*place.Purge
	rule  Rule
	now   time.Time
	store *projections.Store
	// stored says, by the fingerprint of each stored message that the purge picked, whether a hold keeps it.
	stored map[uint64]bool
	// owed has the fingerprints of the messages that the purge has found in the source's own folder, in any of its runs.
	owed map[uint64]bool
	// unread is set for files that the source may not have read yet.
	unread bool

	unsearched, untied, withheld int
}

func (t *purging) opens(modified time.Time) bool { return t.selectsIn(modified) || len(t.owed) > 0 }

// selectsIn is false for a file that was set aside well after the purge began, as messages that came later are left too.
func (t *purging) selectsIn(modified time.Time) bool {
	began := projections.Time(t.Began.At)
	return began.IsZero() || modified.Before(began.Add(time.Minute)) || modified.After(t.now)
}

func (t *purging) takes(m *message, modified time.Time) (bool, error) {
	q := t.Query
	if err := t.findStored(); err != nil {
		return false, err
	}
	fingerprint := t.fingerprint(m)
	held, alsoStored := t.stored[fingerprint]
	if held {
		t.withheld++
		return false, nil
	}
	wholeChannel := q.Message == 0 && q.Tenant == "" && len(q.Where) == 0
	switch {
	case alsoStored, t.owed[fingerprint]:
		return true, nil
	case t.unread, !t.selectsIn(modified):
		return false, nil
	case wholeChannel, q.Picks(&m.row, &m.reading):
		return true, nil
	case q.CannotSearch(&m.row):
		t.unsearched++
	case q.Tenant != "" && m.reading.Secret.Tenant == "":
		t.untied++
	}
	return false, nil
}

func (t *purging) fingerprint(m *message) uint64 {
	return t.store.Tags.Fingerprint(t.rule.Channel, m.hash[:])
}

func (t *purging) findStored() error {
	if t.stored != nil {
		return nil
	}
	t.stored = map[uint64]bool{}
	for id, held := range t.Stored(t.rule.Channel) {
		row, err := t.store.Row(id)
		if err != nil {
			return err
		}
		if row != nil {
			t.stored[row.Fingerprint] = t.stored[row.Fingerprint] || held
		}
	}
	return nil
}

func (t *purging) answer(pass *folderPass) {
	name := t.rule.Name
	answer := t.Answer(name, place.KindLeftovers)
	answer.Erased = pass.messages
	answer.Held = pass.held + t.withheld
	answer.Failed = pass.failed
	answer.Untied = t.untied
	t.KeptBy(pass.holds)
	if t.unsearched > 0 {
		t.CannotSearch(name, place.KindLeftovers, t.unsearched,
			"files or messages that were set aside do not parse, or their channel lacks the field")
	}
	if pass.unread > 0 {
		t.CannotSearch(name, place.KindLeftovers, pass.unread, "files that were set aside cannot be read: "+pass.cause.Error())
	} else if pass.failed > 0 {
		answer.Notes = append(answer.Notes, "files that were set aside cannot be changed: "+pass.cause.Error())
	}
}

// exporting copies out the messages that a purge would pick, held or not, and chooses none.
type exporting struct {
	*purging
	to *place.Export
}

func (x exporting) takes(m *message, modified time.Time) (bool, error) {
	withheld := x.withheld
	picked, err := x.purging.takes(m, modified)
	if err != nil || (!picked && x.withheld == withheld) {
		return false, err
	}
	x.to.NoteSubject(m.row.Channel, m.row.Tenant, m.reading.Fields)
	return false, x.to.AddMessage("sources/"+x.rule.Name+".ndjson", x.rule.Name, place.KindLeftovers, &m.row)
}

// CopyOut implements place.Exporter.
func (l *Leftovers) CopyOut(ctx context.Context, x *place.Export) error {
	return l.search(ctx, x.Purge, func(picking *purging) chooser { return exporting{picking, x} })
}
