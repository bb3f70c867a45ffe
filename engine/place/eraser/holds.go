package eraser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/projections"
)

// An eraser has a note for each hold that is in force, or whose release it has not answered. The note keeps the
// selector, since the hold's own copy goes with its release. Its name is eraser/NAME/STATE/HOLD.
const (
	notes  = "eraser/"
	untold = "untold"
	told   = "told"
)

type holdNote struct {
	eraser, state string
	hold          uint64
}

func (n holdNote) name() string { return fmt.Sprint(notes, n.eraser, "/", n.state, "/", n.hold) }

func holdNotes(store *projections.Store) ([]holdNote, error) {
	names, err := store.NoteNames(notes)
	all := make([]holdNote, len(names))
	for i, name := range names {
		parts := strings.Split(name, "/")
		hold, _ := strconv.ParseUint(parts[3], 10, 64) // holdNote.name wrote it
		all[i] = holdNote{eraser: parts[1], state: parts[2], hold: hold}
	}
	slices.SortFunc(all, func(a, b holdNote) int { return cmp.Compare(a.hold, b.hold) })
	return all, err
}

// noteHolds gives each eraser a note for each hold in force, and drops the notes of erasers that have left the project.
// It returns all the notes, and the holds.
func (e *Erasers) noteHolds() (all []holdNote, holds map[uint64]event.Held, err error) {
	e.noting.Lock()
	defer e.noting.Unlock()
	erasers := Section.Of(e.Settings.Current().Project)
	all, err = holdNotes(e.Store)
	if err != nil || len(all)+len(erasers) == 0 {
		return nil, nil, err
	}
	noted := map[holdNote]bool{}
	var dropped []event.Event
	for _, n := range all {
		noted[holdNote{eraser: n.eraser, hold: n.hold}] = true
		if !slices.ContainsFunc(erasers, func(s Settings) bool { return s.Name == n.eraser }) {
			dropped = append(dropped, &event.Noted{Name: n.name()})
		}
	}
	selectors := map[holdNote][]byte{}
	err = e.Decide(func() error {
		holds = e.Store.State().Holds
		for id, held := range holds {
			for _, s := range erasers {
				if noted[holdNote{eraser: s.Name, hold: id}] {
					continue
				}
				stored, err := e.Store.Selector(held.Selector)
				if err != nil {
					return fmt.Errorf("hold %d cannot be read: %w", id, err)
				}
				selectors[holdNote{s.Name, untold, id}] = event.Marshal(&stored)
			}
		}
		return nil
	})
	if err != nil || len(selectors)+len(dropped) == 0 {
		return all, holds, err
	}
	if err := e.commit(selectors, dropped...); err != nil {
		return nil, nil, err
	}
	all, err = holdNotes(e.Store)
	return all, holds, err
}

func (e *Erasers) commit(selectors map[holdNote][]byte, more ...event.Event) error {
	return e.Log.Commit(func(tx eventlog.Tx) error {
		for n, selector := range selectors {
			if err := projections.SetNote(tx, n.name(), selector); err != nil {
				return err
			}
		}
		tx.Add(more...)
		return nil
	})
}

// Tell tells each eraser of the holds and releases that it has not answered. Its error names those that still have not.
func (e *Erasers) Tell(ctx context.Context) error {
	if _, _, err := e.noteHolds(); err != nil {
		return err
	}
	e.telling.Lock()
	defer e.telling.Unlock()
	var failure error
	for _, s := range Section.Of(e.Settings.Current().Project) {
		err := e.tellHolds(ctx, s)
		if err != nil || !e.purgeWaits.Load() {
			e.report(s, err)
		}
		if err != nil {
			e.holdsWait.Store(true)
			failure = errors.Join(failure, fmt.Errorf("the eraser %s has not heard of every hold and release, and is told again: %w", s.Name, err))
		}
	}
	return failure
}

// tellHolds tells of every hold before any release, so that what two holds cover is never free. The caller holds telling.
func (e *Erasers) tellHolds(ctx context.Context, s Settings) (err error) {
	defer func() {
		if ctx.Err() == nil {
			err = errors.Join(err, e.noteUnheard(s, err))
		}
	}()
	all, holds, err := e.noteHolds()
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(n holdNote) bool { return n.eraser != s.Name })
	for i, n := range all {
		if n.state == untold {
			all[i].state = told
			if err := e.send(ctx, s, "hold", n, &all[i]); err != nil {
				return err
			}
		}
	}
	for _, n := range all {
		if _, inForce := holds[n.hold]; !inForce {
			if err := e.send(ctx, s, "release", n, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// send tells an eraser of one hold. Once it has answered, the note is replaced by next, or by none.
func (e *Erasers) send(ctx context.Context, s Settings, action string, n holdNote, next *holdNote) error {
	sealed, err := e.Store.Note(n.name())
	if err != nil {
		return err
	}
	stored, err := event.Unmarshal[event.Selector](sealed)
	if err != nil {
		return err
	}
	if err := e.Log.Leading(ctx); err != nil {
		return err
	}
	body, err := post(ctx, s, request{Action: action, ID: n.hold, Selector: selectorOf(stored)})
	if err != nil {
		return err
	}
	if err := checkHeard(body); err != nil {
		return err
	}
	e.noting.Lock()
	defer e.noting.Unlock()
	selectors := map[holdNote][]byte{}
	if next != nil {
		selectors[*next] = sealed
	}
	return e.commit(selectors, &event.Noted{Name: n.name()})
}

// unheardNotes keep, by eraser, why it has not heard of some hold or release, so that the alarm outlasts the process.
const unheardNotes = "unheard/"

func (e *Erasers) noteUnheard(s Settings, failure error) error {
	name, cause := unheardNotes+s.Name, ""
	if failure != nil {
		cause = failure.Error()
	}
	noted, err := e.Store.Note(name)
	if err != nil || string(noted) == cause {
		return err
	}
	if failure == nil {
		return e.Log.Append(&event.Noted{Name: name})
	}
	return e.Log.Commit(func(tx eventlog.Tx) error {
		return projections.SetNote(tx, name, []byte(cause))
	})
}

// Unheard returns why an eraser has not heard of some hold or release, or "".
func Unheard(store *projections.Store, eraser string) (string, error) {
	name := unheardNotes + eraser
	// Note waits for the last commit, which status must not do without need.
	if projections.Look(store, func(c *event.Checkpoint) bool { return c.Notes[name].Slot == 0 }) {
		return "", nil
	}
	cause, err := store.Note(name)
	return string(cause), err
}

// Untold reports whether an eraser has still to answer some hold or release, even if nobody has tried to tell it.
func Untold(store *projections.Store, eraser string) (bool, error) {
	all, err := holdNotes(store)
	if err != nil {
		return false, err
	}
	holds, answered := store.State().Holds, 0
	for _, n := range all {
		if n.eraser != eraser {
			continue
		}
		if _, inForce := holds[n.hold]; !inForce || n.state == untold {
			return true, nil
		}
		answered++
	}
	return answered < len(holds), nil
}
