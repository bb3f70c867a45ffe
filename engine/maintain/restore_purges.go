package maintain

import (
	"maps"
	"slices"

	"ebb/engine/place"
	"ebb/engine/purge"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
)

// openPurges follows through the audit entries which purges have not ended.
type openPurges struct {
	// byEntry has those whose last entry left them open.
	byEntry map[uint64]event.LostPurge
	// cutShort has, by number, the first entry of each that deleted something and has no entry of its own.
	cutShort map[int64]uint64
	// reported has the numbers of those that have an entry of their own.
	reported map[int64]bool
}

func newOpenPurges() openPurges {
	return openPurges{byEntry: map[uint64]event.LostPurge{}, cutShort: map[int64]uint64{}, reported: map[int64]bool{}}
}

func (o openPurges) note(e audit.Entry) {
	number := e.Detail[place.KeyPurge].Int()
	switch {
	case e.Action == audit.Restore:
		clear(o.reported) // numbers are given again
	case number == 0:
	case e.Action == audit.Purge:
		o.notePurge(e, number)
	case !o.reported[number] && o.cutShort[number] == 0:
		o.cutShort[number] = e.ID
	}
}

func (o openPurges) notePurge(e audit.Entry, number int64) {
	o.reported[number] = true
	tookOver, _ := audit.ParseRanges(e.Detail[purge.KeyTookOver].Text()) // one that does not parse does not verify
	maps.DeleteFunc(o.cutShort, func(n int64, _ uint64) bool { return n == number || tookOver.Contains(uint64(n)) })
	this := purge.LostOf(e)
	maps.DeleteFunc(o.byEntry, func(_ uint64, earlier event.LostPurge) bool { return purge.Covers(this.Selector, this.Began, earlier) })
	if leftOpen(e) {
		o.byEntry[e.ID] = this
	}
}

// leftOpen reports whether a purge stayed open after its entry. An earlier release's entry says only what it missed.
func leftOpen(e audit.Entry) bool {
	if unfinished, said := e.Detail[purge.KeyUnfinished]; said {
		return unfinished.Bool()
	}
	return e.Outcome == audit.Failed || e.Detail["unsearched"].Int() > 0
}

// addTo puts the open purges in a restored state, but for those that its backup already had open. It returns the
// entries of those that it added, and of those of which not even the tags are known.
func (o openPurges) addTo(state *event.Checkpoint) (open, unknown []uint64) {
	for _, began := range state.Purges {
		delete(o.cutShort, place.PurgeNumber(began))
		maps.DeleteFunc(o.byEntry, func(_ uint64, lost event.LostPurge) bool {
			return lost.Began.Before == began.Before && lost.Began.Reason == began.Reason
		})
	}
	maps.Copy(state.LostPurges, o.byEntry)
	return slices.Sorted(maps.Keys(o.byEntry)), slices.Sorted(maps.Values(o.cutShort))
}
