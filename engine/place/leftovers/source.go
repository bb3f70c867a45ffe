package leftovers

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"ebb/engine/connector/file"
	"ebb/engine/place"
	"ebb/engine/project"
)

// searchSources looks in each source's own folder for files that were read and have not been removed. It changes none,
// since the source would take a changed file again. It returns, by channel, the fingerprints of what the purge has found there.
func (l *Leftovers) searchSources(
	ctx context.Context, p *place.Purge, settings *project.Settings, choose func(*purging) chooser,
) (map[string]map[uint64]bool, error) {
	answers := place.Answers{Log: l.Deleter.Log, Store: l.Store}
	owed := map[string]map[uint64]bool{}
	for _, c := range settings.Channels {
		source, ok := fileSourceOf(c)
		if !ok || cmp.Or(p.Query.Channel, c.Name) != c.Name {
			continue
		}
		earlier, err := answers.Owed(c.Name, p.Earlier...)
		if err != nil {
			return nil, err
		}
		rule := Rule{Leftovers: file.Leftovers{Remote: source.Remote, Dir: source.Dir}, Name: c.Name + "/source", Channel: c.Name}
		taking := &purging{Purge: p, store: l.Store, rule: rule, now: l.Deleter.Now(), owed: map[uint64]bool{}}
		for _, fingerprint := range earlier {
			taking.owed[fingerprint] = true
		}
		if err := l.searchSource(ctx, settings, source, taking, owing{choose(taking), taking}); err != nil {
			return nil, err
		}
		if err := answers.KeepOwed(p, c.Name, slices.Sorted(maps.Keys(taking.owed))); err != nil {
			return nil, err
		}
		owed[c.Name] = taking.owed
	}
	return owed, nil
}

// owing notes each message that is chosen, so that the purge knows it after its row has gone.
type owing struct {
	chooser
	purge *purging
}

func (o owing) takes(m *message, modified time.Time) (bool, error) {
	picked, err := o.chooser.takes(m, modified)
	if picked {
		o.purge.owed[o.purge.fingerprint(m)] = true
	}
	return picked, err
}

func (l *Leftovers) searchSource(
	ctx context.Context, settings *project.Settings, source file.SourceSettings, t *purging, choose chooser,
) error {
	if err := t.findStored(); err != nil {
		return err
	}
	schema := settings.Schema(t.rule.Channel)
	pass := &folderPass{Leftovers: l, rule: t.rule, schema: schema, choose: choose, dryRun: true}
	read := map[string]bool{}
	pass.only = func(f file.Info) bool {
		read[f.Name] = l.Store.Taken(t.rule.Channel, file.Identity(f, schema.Format.Name, settings.Limits.MaxMessage)) > 0
		return read[f.Name]
	}
	err := pass.run(ctx)
	unread, cause := pass.unread, pass.cause
	// A file that was read has no cursor if it has changed since, or if one of its first messages was refused.
	// The others are still to be read, so here only a copy of a picked message counts.
	if err == nil && pass.listed > 0 && len(t.stored)+len(t.owed) > 0 {
		t.unread = true
		pass.only = func(f file.Info) bool { return !read[f.Name] && source.Reads(f.Name) }
		err = pass.run(ctx)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		unread, cause = 1, err
	}
	t.answerForSource(pass, unread, cause)
	return nil
}

// answerForSource leaves a source's folder out of the receipt if there is nothing to say of it.
func (t *purging) answerForSource(pass *folderPass, unread int, cause error) {
	name := t.rule.Name
	if held := pass.held + t.withheld; held+pass.messages+t.untied > 0 {
		answer := t.Answer(name, place.KindLeftovers)
		answer.Held = held
		answer.Failed = pass.messages
		answer.Untied = t.untied
		t.KeptBy(pass.holds)
		if pass.messages > 0 {
			answer.Notes = append(answer.Notes,
				"files that the source has read are still in its folder; let Ebb write to the folder, or remove them")
			t.Await("the removal of files from " + name)
		}
	}
	if t.unsearched > 0 {
		t.CannotSearch(name, place.KindLeftovers, t.unsearched,
			"messages that the source has read and not removed do not parse, or their channel lacks the field")
	}
	if unread == 0 {
		return
	}
	t.CannotSearch(name, place.KindLeftovers, unread, "the source's folder could not be searched: "+cause.Error())
	t.Await("the folder " + name)
	for fingerprint, held := range t.stored { // any of them may be there
		if !held {
			t.owed[fingerprint] = true
		}
	}
}
