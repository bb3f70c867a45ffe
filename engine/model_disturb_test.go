package engine_test

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ebb/engine"
	"ebb/engine/alarm"
	"ebb/engine/auditlog"
	"ebb/engine/deletion"
	"ebb/engine/enginetest"
	"ebb/engine/fault"
	"ebb/engine/place"
	"ebb/engine/purge"
	"ebb/engine/search"
	"ebb/engine/sweep"
)

type observerStep struct {
	name string
	run  func()
}

// plan fills the store and the archives, and then draws steps. Opening a store costs most, so few steps do.
func (o *observer) plan() []observerStep {
	send, sweep := observerStep{"send", o.send}, observerStep{"sweep", o.sweep}
	var deck []observerStep
	for weight, same := range [][]observerStep{
		1: {{"restart", o.restart}, {"mend", o.mend}, {"release", o.release}, {"back up", o.backUp}},
		2: {{"rename", o.rename}, {"cut", o.cutAFile}, {"kill a purge", o.killPurge}, {"restore", o.restore}},
		3: {{"away", o.moveAway}, {"back", o.moveBack}, {"hold", o.hold}, send},
		4: {{"purge", o.purge}},
		6: {sweep},
	} {
		deck = append(deck, slices.Repeat(same, weight)...)
	}
	steps := []observerStep{send, sweep, send}
	steps = slices.Insert(steps, 1+o.rand.IntN(3), observerStep{"back up", o.backUp})
	for range 11 {
		steps = append(steps, modelPickWith(o.rand, deck...))
	}
	return append(steps, sweep)
}

// note adds a detail to the last step's name.
func (o *observer) note(detail any) { o.steps[len(o.steps)-1] += fmt.Sprintf(" %+v", detail) }

func (o *observer) send() {
	for _, channel := range []string{"adt", "docs", "vault"} {
		var batch []*observed
		var bodies []string
		for range 1 + o.rand.IntN(3) {
			m := &observed{channel: channel, tenant: modelPickWith(o.rand, modelTenants...), mrn: modelPickWith(o.rand, modelMRNs[:3]...)}
			m.keptThrough = o.day + o.daysKept(channel, m.tenant)
			body := enginetest.ADT(len(o.messages), m.tenant, m.mrn+modelPickWith(o.rand, "", "  "))
			if channel == "docs" {
				m.key = fmt.Sprint("K", o.rand.IntN(4))
				body = fmt.Sprintf(`{"id":%q,"org":%q,"mrn":%q,"doc":"K%d"}`, m.key, m.tenant, m.mrn, o.rand.IntN(6))
			}
			for _, old := range o.messages {
				old.mayGo = old.mayGo || m.key != "" && old.key == m.key && old.tenant == m.tenant
			}
			o.messages = append(o.messages, m)
			batch, bodies = append(batch, m), append(bodies, body)
		}
		for i, id := range o.p.Put(channel, strings.Join(bodies, "\n")) {
			batch[i].id = id
		}
	}
}

func (o *observer) sweep() {
	days := o.rand.IntN(4)
	o.day += days
	o.p.Advance(time.Duration(days) * 24 * time.Hour)
	o.note(days)
	ctx := o.t.Context()
	unfinished := enginetest.Must(o.p.Receipts(ctx)).Unfinished > 0
	// The alarm is also for a purge that was open when a restore lost it.
	resumes := unfinished || o.raised(alarm.PurgeUnfinished)
	dry := enginetest.Must(o.p.Retention(ctx, sweep.RetentionRequest{DryRun: true}))
	did := enginetest.Must(o.p.Retention(ctx, sweep.RetentionRequest{}))
	// A sweep that could not archive says so, and one that first finishes a purge finds less.
	if did.Errors() == 0 && !resumes && (did.Deleted != dry.Deleted || did.ContentDropped != dry.ContentDropped) {
		o.t.Fatalf("the dry run gave %+v, and the sweep %+v", dry.Totals, did.Totals)
	}
	if unfinished {
		o.checkOpenPurges()
	}
}

func (o *observer) restart() {
	o.p.Close()
	o.p.Open()
}

func (o *observer) write() {
	for _, name := range slices.Sorted(maps.Keys(o.files())) {
		o.p.Write(name, o.text(name))
	}
}

func (o *observer) mend() {
	clear(o.cut)
	o.write()
}

func (o *observer) rename() {
	o.field = map[string]string{"mrn": "patient", "patient": "mrn"}[o.field]
	o.write()
}

// cutAFile takes lines off a file's end. A cut that leaves it invalid must stop sweeps, and is then mended.
func (o *observer) cutAFile() {
	name := modelPickWith(o.rand, slices.Sorted(maps.Keys(o.files()))...)
	lines, before := strings.Count(strings.TrimPrefix(o.files()[name], enginetest.Preamble), "\n"), o.cut[name]
	o.cut[name] = 1 + o.rand.IntN(lines-1)
	o.note([]any{name, o.cut[name]})
	o.write()
	if _, err := engine.Validate(o.p.Dir); err == nil {
		return
	}
	if _, err := o.p.Retention(o.t.Context(), sweep.RetentionRequest{}); err == nil {
		o.t.Fatal("a sweep ran on files that are not valid")
	}
	o.cut[name] = before
	o.write()
}

func (o *observer) move(from, to, name string) {
	o.must(os.MkdirAll(filepath.Dir(o.p.Path(to+"/"+name)), 0o700))
	o.must(os.Rename(o.p.Path(from+"/"+name), o.p.Path(to+"/"+name)))
}

// moveAway takes some archives to cold storage, or leaves the bare mount point of their volume.
func (o *observer) moveAway() {
	volume := o.rand.IntN(2) == 0
	o.note(volume)
	n := o.rand.IntN(2)
	o.walk("archive", func(name string) {
		if n++; volume || n%2 == 0 && filepath.Dir(name) != "." {
			o.move("archive", "cold", name)
		}
	})
}

// moveBack also answers for the archives that a restore could not know of, once they are all back.
func (o *observer) moveBack() {
	o.walk("cold", func(name string) { o.move("cold", "archive", name) })
	if !o.restored {
		return
	}
	o.restored = false
	_, err := o.p.ForgetArchive(o.t.Context(), place.ForgetRequest{Files: []string{"unlisted"}, Reason: "all are back"})
	if err != nil && fault.From(err).Code != fault.CodeNotFound {
		o.t.Fatal(err)
	}
	// A restore without erasures still expects the archives that were deleted after its backup.
	if o.withoutErasures && o.raised(alarm.ArchiveMissing) {
		enginetest.Must(o.p.ForgetArchive(o.t.Context(), place.ForgetRequest{Missing: true, Reason: "they were deleted"}))
	}
}

// aim gives a selector the channels that can answer it today, and returns it as a user would type it.
func (o *observer) aim(s *observedSelector) search.Selector {
	s.channels, s.sent = nil, len(o.messages)
	s.everywhere = s.mrn == "" || o.field == "mrn"
	needs, typed := "\ntenant: ", search.Selector{Tenant: s.tenant}
	if s.mrn != "" {
		needs, typed = " "+o.field+": ", holdWhere(o.field, s.mrn)
	}
	for _, channel := range []string{"adt", "docs", "vault"} {
		if strings.Contains(o.text("channels/"+channel+"/channel.yaml"), needs) {
			s.channels = append(s.channels, channel)
		}
	}
	return typed
}

func (o *observer) someone() *observedSelector {
	s := modelPickWith(o.rand,
		&observedSelector{tenant: modelPickWith(o.rand, modelTenants...)}, &observedSelector{mrn: modelPickWith(o.rand, modelMRNs[:3]...)})
	o.note(s.tenant + s.mrn)
	return s
}

// refused lets pass only the refusal of a selector that no channel can answer.
func (o *observer) refused(s *observedSelector, err error) bool {
	if err != nil && len(s.channels) > 0 {
		o.t.Fatal(err)
	}
	return err != nil
}

func (o *observer) hold() { o.place(o.someone()) }

func (o *observer) place(s *observedSelector) {
	placed, err := o.p.AddHold(o.t.Context(), deletion.HoldRequest{Selector: o.aim(s), Reason: "dispute"})
	if !o.refused(s, err) {
		o.holds[placed.ID] = &observedHold{s, map[uint64]bool{}, map[uint64]bool{}}
	}
}

func (o *observer) release() {
	if len(o.holds) > 0 {
		id := modelPickWith(o.rand, slices.Sorted(maps.Keys(o.holds))...)
		enginetest.Must(o.p.ReleaseHold(o.t.Context(), deletion.ReleaseRequest{ID: id, Reason: "settled"}))
		delete(o.holds, id)
	}
}

func (o *observer) purgeRequest() (*observedSelector, purge.PurgeRequest) {
	s, reason := o.someone(), fmt.Sprint("ticket ", len(o.purges))
	o.purges[reason] = s
	picked := map[string]bool{}
	s.mayTake = map[uint64]bool{}
	// A record takes its older versions with it.
	for _, m := range slices.Backward(o.messages) {
		record := m.tenant + m.key
		if m.tenant == s.tenant || m.mrn == s.mrn || m.key != "" && picked[record] {
			m.mayGo, picked[record], s.mayTake[m.id] = true, true, true
		}
	}
	return s, purge.PurgeRequest{Selector: o.aim(s), Reason: reason, Yes: true}
}

func (o *observer) purge() {
	s, req := o.purgeRequest()
	result, err := o.p.Purge(o.t.Context(), req)
	o.note(result.Complete)
	if !o.refused(s, err) {
		o.checkPurge(s, result)
	}
}

// killPurge stops a purge at one of its stages. Whatever comes next finds it unfinished.
func (o *observer) killPurge() {
	s, req := o.purgeRequest()
	stage := modelPickWith(o.rand, "searching archives", "purging", "rewriting archives")
	_, err := o.p.Engine.Service.Purge(o.t.Context(), holdCaller(stage, 0, o.p.Engine.Service.InterruptPurges), req)
	if err == nil || fault.From(err).Code != "purge-unfinished" {
		o.refused(s, err)
		return
	}
	o.note(stage)
	if o.rand.IntN(3) == 0 {
		o.restart()
	}
}

// observedBackup is a backup, and the messages that it has whole.
type observedBackup struct {
	file   bytes.Buffer
	stored map[uint64]bool
}

func (o *observer) backUp() {
	o.backup = &observedBackup{stored: o.stored}
	o.must(o.p.Backup(o.t.Context(), &o.backup.file))
}

// restore loses the data folder and restores the last backup, as an operator who heeds the alarms would.
func (o *observer) restore() {
	var erasures io.Reader
	if o.rand.IntN(3) > 0 {
		var exported bytes.Buffer
		o.must(o.p.ExportAudit(o.t.Context(), auditlog.ExportRequest{}, &exported))
		erasures = &exported
	}
	o.note(erasures != nil)
	o.p.Close()
	o.must(os.RemoveAll(o.p.Path(".ebb/data")))
	_, err := engine.Restore(o.t.Context(), o.p.Dir, bytes.NewReader(o.backup.file.Bytes()), erasures, o.p.Options())
	o.must(err)
	o.p.Open()
	o.restored = true
	o.withoutErasures = o.withoutErasures || erasures == nil

	for _, m := range o.messages {
		m.lost = m.lost || !o.backup.stored[m.id]
	}
	standing := map[uint64]bool{}
	for _, hold := range enginetest.Must(o.p.Holds(o.t.Context())).Holds {
		standing[hold.ID] = true
	}
	for _, id := range slices.Sorted(maps.Keys(o.holds)) {
		hold := o.holds[id]
		maps.DeleteFunc(hold.inStore, func(id uint64, _ bool) bool { return !o.backup.stored[id] })
		maps.DeleteFunc(hold.anywhere, func(id uint64, _ bool) bool { return !o.backup.stored[id] && !o.archived[id] })
		if standing[id] {
			continue
		}
		if len(enginetest.Must(o.p.Status(o.t.Context())).Retention.Stopped) == 0 {
			o.t.Fatalf("hold %d is lost, and sweeps go on", id)
		}
		delete(o.holds, id)
		o.place(hold.observedSelector)
	}
}
