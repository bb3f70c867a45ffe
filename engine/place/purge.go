package place

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"ebb/engine/access"
	"ebb/engine/search"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// Purge is one run of a selector over every place.
type Purge struct {
	Caller  access.Caller
	Query   *search.Query
	Began   event.PurgeBegan
	Preview bool
	// Earlier is the open purges that this run goes on with: itself, or others that have the same selector.
	Earlier []event.PurgeBegan

	Tally
	DeletedIDs, HeldIDs audit.Ranges
	// Retry is set by a place that did not answer and must be asked again. The purge
	// then stays open after its receipt, and each sweep runs it again.
	Retry bool
	// Awaits names the archives and former places that the purge stays open for.
	Awaits []string
	// Missing is the Digest of the archive store, if an archive that may hold a match is not in it.
	Missing string
	// Barred is the messages that this purge barred before a stop, or before it waited for a place.
	Barred  audit.Ranges
	Counted CountedFiles

	store   *projections.Store
	answers []*audit.Place
	groups  map[[2]string]*PurgeGroup
	// verdicts has every matching message, whether in the store or only in archives.
	verdicts map[uint64]*verdict
	// records has the id of the current version of each record that matches.
	records  map[projections.RecordID]uint64
	tenants  map[keys.Tag]string
	holds    map[uint64]bool
	archives []*archivedFile
	// archivesUnread is set if an archive that may hold a match is missing or cannot be read.
	archivesUnread bool
	// doubted counts the messages that are kept because of that.
	doubted int
	// strays has the archived copies that this purge does not pick, of messages that another purge barred.
	strays map[uint64][]*archivedCopy
	// rowsFrom has, for each table that has answered, the first id of a row that was archived afterwards.
	rowsFrom map[string]uint64
	// recalledRows is, by table, the rows that this purge's own audit entries count.
	recalledRows map[string]int
}

// Tally says what a purge took and what it left; in a preview, what it would.
type Tally struct {
	Deleted           int                 `json:"deleted"`
	ArchivedRows      int                 `json:"archivedRows,omitempty" doc:"The part of deleted that is tables' rows in archives."`
	Held              int                 `json:"held"`
	Pending           int                 `json:"pending"`
	Failed            int                 `json:"failed"`
	Unsearched        int                 `json:"unsearched"`
	ArchivesRewritten int                 `json:"archivesRewritten"`
	Files             int                 `json:"files"`
	Groups            []PurgeGroup        `json:"groups"`
	Gaps              []search.Unsearched `json:"gaps" doc:"What unsearched counts."`
	Holds             []uint64            `json:"holds" doc:"The holds that kept something."`
	Untied            int                 `json:"untied" doc:"Rows and files that can be tied to nobody, so that the selector could not pick them."`
	Places            []audit.Place       `json:"places" doc:"Each place that was asked, with its answer."`
	Forgotten         []string            `json:"forgotten" doc:"Archives and places that were given up for lost."`
}

// NewPurge has found nothing yet.
func NewPurge(store *projections.Store, caller access.Caller, q *search.Query, began event.PurgeBegan) *Purge {
	return &Purge{
		Caller: caller, Query: q, Began: began, store: store,
		groups: map[[2]string]*PurgeGroup{}, verdicts: map[uint64]*verdict{},
		records: map[projections.RecordID]uint64{}, tenants: map[keys.Tag]string{{}: ""}, holds: map[uint64]bool{},
		recalledRows: map[string]int{}, strays: map[uint64][]*archivedCopy{}, rowsFrom: map[string]uint64{},
	}
}

// Matched counts the messages that the selector picked.
func (p *Purge) Matched() int { return len(p.verdicts) }

// Stored yields the id of each stored message of a channel that the selector picked, and whether a hold keeps it.
func (p *Purge) Stored(channel string) iter.Seq2[uint64, bool] {
	return func(yield func(uint64, bool) bool) {
		for id, v := range p.verdicts {
			if v.stored && v.group.Channel == channel && !yield(id, v.held) {
				return
			}
		}
	}
}

// StaysOpen reports whether some place has yet to answer.
func (p *Purge) StaysOpen() bool { return p.Retry || p.Missing != "" }

// Await keeps the purge open, to be run again at each sweep. The alarm gives what, so it names nobody.
func (p *Purge) Await(what string) {
	p.Retry = true
	if !slices.Contains(p.Awaits, what) {
		p.Awaits = append(p.Awaits, what)
	}
}

// Unreachable is what neither a sweep nor a purge can remove.
var Unreachable = []string{
	"files that a file destination wrote",
	"backups, snapshots and copies of the data folder or of archives",
	"downstream systems that were sent the messages",
	"the audit log's keyed tags of the values that were searched for, viewed, held or purged",
}

// verdict is what a purge makes of one message.
type verdict struct {
	group                       *PurgeGroup
	stored, held, pending, gone bool
	// version is set if it matches only as an older version of a record that does.
	version bool
	copies  []*archivedCopy
	// leftArchives is set once a copy was taken out of an archive or, in a preview, would be.
	leftArchives bool
	// locked is set if an archive keeps a copy because the store has locked it, or its table could not be asked.
	locked bool
	// dropped is set if its row has no content, and doubted if a hold may cover its copy in an archive that was not read.
	dropped, doubted bool
}

func (v *verdict) goes() bool { return !v.held && !v.pending && !v.doubted }

// hasFields reports whether the purge has seen the message with its content, and so with all that a hold can select by.
func (v *verdict) hasFields() bool {
	return v.stored && !v.dropped || slices.ContainsFunc(v.copies, func(c *archivedCopy) bool { return !c.dropped })
}

func (p *Purge) keep(v *verdict, holding projections.Holding) {
	v.held = v.held || holding.Any()
	p.KeptBy(holding.IDs)
}

// KeptBy notes the holds that kept something.
func (p *Purge) KeptBy(holds []uint64) {
	for _, id := range holds {
		p.holds[id] = true
	}
}

// Answer returns a place's answer, for it to fill in. Each place in the selector's reach has one, even if it
// found nothing. The purge's totals follow from the answers.
func (p *Purge) Answer(name, kind string) *audit.Place {
	for _, answer := range p.answers {
		if answer.Name == name && answer.Kind == kind {
			return answer
		}
	}
	p.answers = append(p.answers, &audit.Place{Name: name, Kind: kind})
	return p.answers[len(p.answers)-1]
}

// CannotSearch counts things in a place as unsearched. The cause goes into the receipt, so it names nobody.
func (p *Purge) CannotSearch(name, kind string, count int, cause string) {
	p.addGap(p.Answer(name, kind), search.Unsearched{Channel: name, Kind: kind, Count: count, Cause: cause}, cause)
}

func (p *Purge) group(channel, tenant string) *PurgeGroup {
	key := [2]string{channel, tenant}
	if p.groups[key] == nil {
		p.groups[key] = &PurgeGroup{Channel: channel, Tenant: tenant}
	}
	return p.groups[key]
}

func (p *Purge) addGap(answer *audit.Place, gap search.Unsearched, note string) {
	p.Gaps = append(p.Gaps, gap)
	answer.Unsearched += gap.Count
	answer.Notes = append(answer.Notes, note)
}

// Count fills in the Tally, once every place has had its turn.
func (p *Purge) Count() {
	r := &p.Tally
	for _, id := range slices.Sorted(maps.Keys(p.verdicts)) {
		p.countMessage(id, p.verdicts[id])
	}
	p.noteKept()
	for _, answer := range p.answers {
		r.Places = append(r.Places, *answer)
		r.Unsearched += answer.Unsearched
		r.Untied += answer.Untied
		// A message counts once, however many copies the store and the archives have.
		if answer.Kind != KindStore && answer.Kind != KindArchives {
			p.countPlace(answer)
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(p.groups), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		g := p.groups[key]
		r.Groups = append(r.Groups, *g)
		r.Deleted += g.Deleted
		r.Held += g.Held
		r.Pending += g.Pending
		r.Files += g.Files
	}
	r.Holds = slices.Sorted(maps.Keys(p.holds))
	r.ArchivedRows = RowsAmong(p.DeletedIDs)
}

// noteKept explains what was kept for any cause other than a hold that `ebb hold list` shows.
func (p *Purge) noteKept() {
	note := func(format string, arg any) {
		answer := p.Answer(KindStore, KindStore)
		answer.Notes = append(answer.Notes, fmt.Sprintf(format, arg))
	}
	if p.doubted > 0 {
		note("%d kept: only an archive that was not read can say whether a hold covers them", p.doubted)
	}
	for _, id := range slices.Sorted(maps.Keys(p.store.State().MissingHolds)) {
		if p.holds[id] {
			note("a restore knows hold %d only by its tags: place it again, or release it", id)
		}
	}
}

// RowsAmong counts the ids that are of tables' archived rows, and not of messages.
func RowsAmong(ids audit.Ranges) int {
	return slices.DeleteFunc(slices.Clone(ids), func(r audit.Range) bool { return r.First < event.FirstRowID }).Count()
}

func (p *Purge) countMessage(id uint64, v *verdict) {
	// The answers of places that it is not in are thrown away.
	inStore, inArchives := new(audit.Place), new(audit.Place)
	if v.stored {
		inStore = p.Answer(KindStore, KindStore)
	}
	if len(v.copies) > 0 || v.leftArchives {
		inArchives = p.Answer(KindArchives, KindArchives)
	}
	switch {
	case v.held:
		v.group.Held++
		inArchives.Held++
		p.HeldIDs.Add(id)
		// A hold may have come after the row went, and before its copies did.
		if v.gone {
			inStore.Erased++
		} else {
			inStore.Held++
		}
	case v.pending:
		v.group.Pending++
		inStore.Pending++
		inArchives.Pending++
	case v.doubted:
		p.Failed++
		p.doubted++
		inStore.Failed++
		inArchives.Failed++
	case v.locked && (v.gone || !v.stored || p.Preview):
		p.Failed++
		inStore.Erased++
		inArchives.Failed++
	case v.gone || p.Preview:
		v.group.Deleted++
		inStore.Erased++
		inArchives.Erased++
		p.DeletedIDs.Add(id)
	default:
		p.Failed++
		inStore.Failed++
		inArchives.Failed++
	}
}

func (p *Purge) countPlace(answer *audit.Place) {
	p.Failed += answer.Failed
	if answer.Erased+answer.Files+answer.Held+answer.Pending == 0 {
		return
	}
	g := p.group(answer.Name, p.Query.Tenant)
	g.Held += answer.Held
	g.Pending += answer.Pending
	g.Files += answer.Files
	if answer.Kind == KindFolder || answer.Kind == KindBucket || answer.Kind == KindLeftovers {
		g.Files += answer.Erased
	} else {
		g.Deleted += answer.Erased
	}
}

// LacksNote starts the note of a table that does not have what a selector asks for. The rest names that.
const LacksNote = "its rows cannot be tied to anyone this way, since it does not have "

// KeyPurge is the detail that ties each batch's audit entry to its purge.
const KeyPurge = "purge"

// KeyRows is the detail that counts the rows which went from a table.
const KeyRows = "rows"

// PurgeNumber is how audit entries name a purge.
func PurgeNumber(began event.PurgeBegan) int64 { return int64(began.Selector.Slot-keys.FirstExtra) + 1 }

// BatchDetail ties an audit entry to the purge.
func (p *Purge) BatchDetail() audit.Detail {
	return audit.Detail{KeyPurge: audit.Int(PurgeNumber(p.Began))}
}

// Recall counts the messages of an audit entry of this purge, or of an earlier one that it ends.
func (p *Purge) Recall(batch audit.Entry) {
	if rows := int(batch.Detail[KeyRows].Int()); rows > 0 {
		p.recallRows(batch.Channel, rows, batch.Detail[KeyPurge].Int() == PurgeNumber(p.Began))
	}
	ids, _ := batch.Detail.IDs() // this program wrote them
	for id := range ids.All() {
		if p.verdicts[id] == nil {
			p.verdicts[id] = &verdict{group: p.group(batch.Channel, p.Query.Tenant), gone: true}
		}
		if v := p.verdicts[id]; v.gone {
			v.stored = v.stored || batch.Action == audit.RetentionDelete
			v.leftArchives = v.leftArchives || batch.Action == audit.ArchiveDelete
		}
	}
}
