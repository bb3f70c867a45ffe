// Package inventory keeps the log's list of places, and answers for those that the project no longer names.
package inventory

import (
	"context"
	"ebb/engine/place"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/alarm"
	"ebb/engine/auditlog"
	"ebb/engine/fault"
	"ebb/engine/project"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Inventory keeps the log's list of places current, and answers for those that the configuration no longer names.
// Ebb changes nothing in such a place, which may be someone else's by now. It only refuses to call it empty.
type Inventory struct {
	Archive *place.Archives
	Places  []place.Place
	// ResumePurges goes on with the purges that are open.
	ResumePurges func(context.Context) error

	mu sync.Mutex
	// alarms were right a moment ago, and stand until staleAt.
	alarms  []alarm.Alarm
	staleAt time.Time
}

// Describe implements place.Place.
func (*Inventory) Describe(*project.Settings) []place.Info { return nil }

func listedPlaces(store *projections.Store) []event.PlaceListed {
	places := projections.Look(store, func(s *event.Checkpoint) map[string]event.PlaceListed { return maps.Clone(s.Places) })
	var sorted []event.PlaceListed
	for _, key := range slices.Sorted(maps.Keys(places)) {
		sorted = append(sorted, places[key])
	}
	return sorted
}

func (i *Inventory) named(p *project.Settings) map[string]event.PlaceListed {
	named := map[string]event.PlaceListed{}
	for _, each := range i.Places {
		for _, info := range each.Describe(p) {
			listed := event.PlaceListed{Kind: info.Kind, Name: info.Name, Where: info.Where}
			named[listed.Key()] = listed
		}
	}
	return named
}

// Note records the places that some settings name, and takes off the inventory the former ones that are empty.
func (i *Inventory) Note(p *project.Settings) error {
	named := i.named(p)
	var changes []event.Event
	known := map[string]event.PlaceListed{}
	for _, listed := range listedPlaces(i.Archive.Store) {
		known[listed.Key()] = listed
		if _, still := named[listed.Key()]; !still && isEmptyFolder(p, listed, "") {
			changes = append(changes, &event.PlaceRemoved{Key: listed.Key()})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(named)) {
		listed := named[key]
		listed.Used = known[key].Used || listed.Kind == place.KindFolder && !isEmptyFolder(p, listed, "")
		if listed != known[key] {
			changes = append(changes, &listed)
		}
	}
	return errors.Join(i.Archive.Log.Append(changes...), i.Archive.Store.Applied())
}

// isEmptyFolder reports whether a place is a local folder with nothing in it or, given a name, nothing of that name.
func isEmptyFolder(p *project.Settings, listed event.PlaceListed, name string) bool {
	if listed.Kind != place.KindFolder && listed.Kind != place.KindLeftovers {
		return false
	}
	dir := listed.Where
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(p.Dir, dir)
	}
	folder, err := os.Open(dir)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	defer folder.Close()
	if name == "" {
		_, err := folder.Readdirnames(1)
		return errors.Is(err, io.EOF)
	}
	names, err := folder.Readdirnames(0)
	return err == nil && !slices.Contains(names, name)
}

// former returns the places that the configuration no longer names, and that may still hold something.
func (i *Inventory) former() (places []event.PlaceListed) {
	p := i.Archive.Settings.Current()
	named := i.named(p)
	for _, listed := range listedPlaces(i.Archive.Store) {
		// Archives are on the inventory one by one.
		if _, still := named[listed.Key()]; !still && listed.Kind != place.KindArchives && !isEmptyFolder(p, listed, "") {
			places = append(places, listed)
		}
	}
	return places
}

// Find implements place.Place.
func (i *Inventory) Find(_ context.Context, p *place.Purge) error {
	q, settings := p.Query, i.Archive.Settings.Current()
	for _, listed := range i.former() {
		channel, _, _ := strings.Cut(listed.Name, "/")
		inReach := q.Message == 0 && q.ReachesChannel(channel)
		switch listed.Kind {
		case place.KindFolder, place.KindBucket:
			inReach = q.ReachesFolders() && !isEmptyFolder(settings, listed, q.Tenant)
		case kindUnlisted:
			inReach = true
		}
		switch {
		case !inReach:
		case listed.Forgotten != 0:
			p.Forgotten = append(p.Forgotten, listed.Key())
		case listed.Kind == kindUnlisted:
			p.CannotSearch(listed.Name, listed.Kind, 1, "Ebb cannot know of "+listed.Where)
			p.Await(listed.Where)
		default:
			p.CannotSearch(listed.Name, listed.Kind, 1,
				"the project no longer names "+listed.Where+", which may still hold something")
			p.Await(fmt.Sprintf("the %s %s, which the project no longer names", listed.Kind, listed.Name))
		}
	}
	return nil
}

// Remove implements place.Place.
func (*Inventory) Remove(context.Context, *place.Purge) error { return nil }

// Expire implements place.Place.
func (i *Inventory) Expire(ctx context.Context, s *place.Sweep) error {
	if !s.Report.DryRun {
		s.NoteFailure(ctx, "the inventory", i.Note(s.Rules.Project))
	}
	return nil
}

// Problems names the places that the configuration no longer names, and that nobody has given up.
func (i *Inventory) Problems() (problems []fault.Problem) {
	for _, listed := range i.former() {
		switch {
		case listed.Forgotten != 0:
		case listed.Kind == kindUnlisted:
			problems = append(problems, fault.Problem{
				Part: "archives", Code: alarm.ArchiveMissing,
				Message: "no purge is complete, since Ebb cannot know of " + listed.Where,
				Hint:    "put any such archives back in the archive folder, and then run `ebb archive forget unlisted --reason TEXT`",
			})
		default:
			problems = append(problems, fault.Problem{
				Part: "places", File: listed.Where, Code: alarm.PlaceRemoved,
				Message: fmt.Sprintf("the project no longer names the %s %s, so nothing expires there and no purge reaches it",
					listed.Kind, listed.Name),
				Hint: fmt.Sprintf("put the setting back, empty it, or run `ebb archive forget %s --reason TEXT`", listed.Name),
			})
		}
	}
	return problems
}

// Alarms says what is on the inventory and out of reach. Listing a large store takes a small share of the time.
func (i *Inventory) Alarms(ctx context.Context) []alarm.Alarm {
	i.mu.Lock()
	defer i.mu.Unlock()
	began := time.Now()
	if began.Before(i.staleAt) {
		return i.alarms
	}
	alarms, reachable := i.Archive.StoreAlarms(ctx)
	for _, problem := range i.Problems() {
		alarms = append(alarms, alarm.Alarm{Code: problem.Code, Message: problem.Message, Hint: problem.Hint})
	}
	if took := time.Since(began); took > 20*time.Millisecond {
		i.staleAt = began.Add(100 * took)
		if !reachable {
			i.staleAt = began.Add(10 * took)
		}
	}
	i.alarms = alarms
	return alarms
}

// ForgetArchive gives up archives that are lost, or places that the project no longer names. Later receipts name them.
func (i *Inventory) ForgetArchive(
	ctx context.Context, caller access.Caller, req place.ForgetRequest,
) (result place.ForgetResult, err error) {
	a := i.Archive
	a.Settings.AwaitEdit(ctx)
	done := auditlog.Entry(caller, audit.ArchiveForget, "", audit.Detail{"reason": audit.Text(req.Reason)})
	err = a.Deleter.Maintain(func() error {
		// Tidy lists the archives that the operator has put back.
		l, err := a.Tidy(ctx)
		if err != nil {
			return err
		}
		var events []event.Event
		if result.Forgotten, events, err = i.planForgetting(l, req); err != nil {
			return a.Auditor.Refuse(done, err)
		}
		done.Detail["files"] = audit.List(result.Forgotten...)
		return errors.Join(a.Auditor.Record(done, events...), a.Store.Applied())
	})
	i.mu.Lock()
	i.staleAt = time.Time{}
	i.mu.Unlock()
	if err == nil && len(a.Store.State().Purges) > 0 {
		_ = i.ResumePurges(ctx) // a purge that stays unfinished keeps its alarm
	}
	return result, err
}

func (i *Inventory) planForgetting(l place.Listing, req place.ForgetRequest) (names []string, events []event.Event, err error) {
	now := i.Archive.Deleter.Now().UnixMilli()
	unknown := slices.Clone(req.Files)
	asked := func(matches func(given string) bool) bool {
		unknown = slices.DeleteFunc(unknown, matches)
		return slices.ContainsFunc(req.Files, matches)
	}
	for _, listed := range l.Missing {
		if asked(func(given string) bool { return path.Base(given) == path.Base(listed.File) }) || req.Missing {
			listed.Forgotten = now
			names = append(names, listed.File)
			events = append(events, &listed)
		}
	}
	// With nothing left to wait for, archiving may start anew in the folder as it is.
	if p := i.Archive.Settings.Current(); p.Archive != nil && len(names) > 0 && len(names) == len(l.Missing) {
		events = append(events, &event.PlaceRemoved{Key: place.ArchivePlace(p).Key()})
	}
	for _, listed := range i.former() {
		if asked(func(given string) bool { return given == listed.Name || given == listed.Where }) {
			listed.Forgotten = now
			names = append(names, listed.Key())
			events = append(events, &listed)
		}
	}
	switch {
	case l.ListErr != nil && (req.Missing || len(unknown) > 0):
		return nil, nil, fault.Errorf(fault.Failed, alarm.ArchiveUnreachable,
			"the archives cannot be listed, so none is known to be missing: %v", l.ListErr).
			WithHint("nothing was forgotten; mend the archive folder or its connection, and try again")
	case len(unknown) == 0:
		return names, events, nil
	case slices.ContainsFunc(l.Files, func(f archive.File) bool { return path.Base(f.Name) == path.Base(unknown[0]) }):
		return nil, nil, fault.Errorf(fault.Refused, "archive-present",
			"the archive %q is not lost: it is in the archive folder", unknown[0]).
			WithHint("`ebb purge` and `archive.keep` remove archives; only a missing one can be forgotten")
	}
	return nil, nil, fault.Errorf(fault.NotFound, fault.CodeNotFound, "no missing archive or former place is named %q",
		unknown[0]).
		WithHint("`ebb archive list` names the missing archives, and `ebb status` the former places")
}

const kindUnlisted = "unlisted"

// Unlisted is the inventory's note of a time whose history a restore lost. Archives of that time which are not
// in the store have no name that Ebb could ask for, so no purge is complete until an operator has answered for them.
func Unlisted(from, to time.Time) *event.PlaceListed {
	return &event.PlaceListed{
		Kind: kindUnlisted, Name: kindUnlisted, Used: true,
		Where: fmt.Sprintf("archives written from %s to %s and moved away before a restore",
			from.UTC().Format(time.RFC3339), to.UTC().Format(time.RFC3339)),
	}
}

// CopyOut implements place.Exporter. Find has named the places that are out of reach.
func (*Inventory) CopyOut(context.Context, *place.Export) error { return nil }
