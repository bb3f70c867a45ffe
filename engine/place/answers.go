package place

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Answers keeps what folders and other systems have answered to the purges that are still open. Such a place cannot
// tell what it held when a purge began, so to ask it again would erase what has come since.
type Answers struct {
	Log   *eventlog.Log
	Store *projections.Store
}

const answerNotes = "answer/"

type keptAnswer struct {
	Place audit.Place `json:"place"`
	Holds []uint64    `json:"holds"`
	Final bool        `json:"final"`
	// NextRow is the id that the next archived row of a table was to get.
	NextRow uint64 `json:"nextRow,omitempty"`
	// Records, in the archives' answer, is the records whose older versions may be in an archive that was not read.
	Records []keptRecord `json:"records,omitempty"`
	// Fingerprints is the messages that the purge picked, and that a file in a source's own folder may still hold.
	Fingerprints []uint64 `json:"fingerprints,omitempty"`
}

type keptRecord struct {
	projections.RecordID
	Current uint64
}

func answerPrefix(began event.PurgeBegan) string {
	return fmt.Sprint(answerNotes, PurgeNumber(began), "/")
}

// Begin returns a place's answer. If it is final, the place is not to be asked again.
func (a Answers) Begin(p *Purge, name, kind string) (answer *audit.Place, final bool, err error) {
	answer = p.Answer(name, kind)
	if p.Preview {
		return answer, false, nil
	}
	text, err := a.Store.Note(answerPrefix(p.Began) + kind + "/" + name)
	if text == nil || err != nil {
		return answer, false, err
	}
	var kept keptAnswer
	if err := json.Unmarshal(text, &kept); err != nil {
		return answer, false, err
	}
	answer.Erased = kept.Place.Erased
	answer.Children = kept.Place.Children
	answer.Files = kept.Place.Files
	if kept.Final {
		*answer = kept.Place
		p.KeptBy(kept.Holds)
	}
	return answer, kept.Final, nil
}

// End keeps an answer, with the holds that kept something. Unless it is final, the purge stays open and asks again.
func (a Answers) End(p *Purge, answer *audit.Place, holds []uint64, final bool) error {
	p.KeptBy(holds)
	if p.Preview {
		return nil
	}
	p.Retry = p.Retry || !final
	nextRow, err := a.Store.NextRowID()
	if err != nil {
		return err
	}
	return a.keep(p, keptAnswer{Place: *answer, Holds: holds, Final: final, NextRow: nextRow})
}

func (a Answers) keep(p *Purge, kept keptAnswer) error {
	text, err := json.Marshal(kept)
	if err != nil {
		return err
	}
	return a.Log.Commit(func(tx eventlog.Tx) error {
		return projections.SetNote(tx, answerPrefix(p.Began)+kept.Place.Kind+"/"+kept.Place.Name, text)
	})
}

// AddEarlier adds to a place's answer what earlier runs of the purge erased there, and keeps the sum.
func (a Answers) AddEarlier(p *Purge, name, kind string) error {
	if p.Preview {
		return nil
	}
	all, err := a.kept(p.Began)
	if err != nil {
		return err
	}
	erasedNow := slices.ContainsFunc(p.answers, func(answer *audit.Place) bool {
		return answer.Name == name && answer.Kind == kind && answer.Erased > 0
	})
	for _, kept := range all {
		if kept.Place.Name == name && kept.Place.Kind == kind {
			p.Answer(name, kind).Erased += kept.Place.Erased
		}
	}
	if !erasedNow {
		return nil
	}
	return a.End(p, p.Answer(name, kind), nil, true)
}

// Awaited returns the last answer of each place that an open purge has to ask again. Its last note says why.
func (a Answers) Awaited(began event.PurgeBegan) (places []audit.Place, err error) {
	all, err := a.kept(began)
	for _, kept := range all {
		if !kept.Final {
			places = append(places, kept.Place)
		}
	}
	return places, err
}

// keepRecords keeps the records that a purge has picked, for a run after their current versions have gone.
func (a Answers) keepRecords(p *Purge) error {
	if p.Preview || len(p.records) == 0 {
		return nil
	}
	kept := keptAnswer{Place: audit.Place{Name: KindArchives, Kind: KindArchives}, Final: true}
	for id, current := range p.records {
		kept.Records = append(kept.Records, keptRecord{id, current})
	}
	return a.keep(p, kept)
}

// kindOwed is the kind of the note that has a channel's Fingerprints.
const kindOwed = "owed"

// KeepOwed keeps the sorted fingerprints of a channel's messages, for a run after their rows have gone.
func (a Answers) KeepOwed(p *Purge, channel string, fingerprints []uint64) error {
	if p.Preview || len(fingerprints) == 0 {
		return nil
	}
	before, err := a.Owed(channel, p.Began)
	if err != nil || slices.Equal(before, fingerprints) {
		return err
	}
	return a.keep(p, keptAnswer{Place: audit.Place{Name: channel, Kind: kindOwed}, Final: true, Fingerprints: fingerprints})
}

// Owed returns what KeepOwed has kept for some purges.
func (a Answers) Owed(channel string, purges ...event.PurgeBegan) (fingerprints []uint64, err error) {
	for _, began := range purges {
		all, err := a.kept(began)
		if err != nil {
			return nil, err
		}
		for _, kept := range all {
			if kept.Place.Name == channel {
				fingerprints = append(fingerprints, kept.Fingerprints...)
			}
		}
	}
	return fingerprints, nil
}

// recall gives a purge what its earlier runs knew and the archives cannot tell it.
func (a Answers) recall(p *Purge) error {
	for _, began := range p.Earlier {
		all, err := a.kept(began)
		if err != nil {
			return err
		}
		for _, kept := range all {
			for _, r := range kept.Records {
				p.records[r.RecordID] = max(p.records[r.RecordID], r.Current)
			}
			// A new purge asks every table again, so it also takes every archived row.
			if kept.Final && kept.Place.Kind == KindTable && PurgeNumber(began) == PurgeNumber(p.Began) {
				p.rowsFrom[kept.Place.Name] = kept.NextRow
			}
		}
	}
	return nil
}

func (a Answers) kept(began event.PurgeBegan) (all []keptAnswer, err error) {
	names, err := a.Store.NoteNames(answerPrefix(began))
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		text, err := a.Store.Note(name)
		if err != nil || text == nil { // the note was just replaced or dropped; Begin reports one that is damaged
			continue
		}
		var kept keptAnswer
		if err := json.Unmarshal(text, &kept); err != nil {
			return nil, err
		}
		all = append(all, kept)
	}
	return all, nil
}

// Forget drops the answers to purges that have ended. The caller is inside Exclusive.
func (a Answers) Forget() error {
	names, err := a.Store.NoteNames(answerNotes)
	if err != nil || len(names) == 0 {
		return err
	}
	for _, began := range a.Store.State().Purges {
		names = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, answerPrefix(began)) })
	}
	var events []event.Event
	for _, name := range names {
		events = append(events, &event.Noted{Name: name})
	}
	return a.Log.Append(events...)
}

// KindTable is the kind of a table.
const KindTable = "table"

// recallRows counts a batch of a table's rows that an audit entry names. The answer may have counted the purge's own.
func (p *Purge) recallRows(table string, rows int, own bool) {
	answer := p.Answer(table, KindTable)
	if !own {
		answer.Erased += rows
		return
	}
	p.recalledRows[table] += rows
	answer.Erased = max(answer.Erased, p.recalledRows[table])
}
