package engine_test

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"ebb/archive"
	"ebb/engine/alarm"
	"ebb/engine/enginetest"
	"ebb/engine/purge"
	"ebb/engine/search"
	"ebb/engine/status"
	"ebb/engine/sweep"
)

// TestModelWithAnObserver has an outsider disturb a project at random. Unlike TestModel it does not know what each
// step should do, only what must be true after every one. EBB_MODEL_SEEDS asks for more seeds, from EBB_MODEL_FIRST on.
func TestModelWithAnObserver(t *testing.T) {
	t.Parallel()
	first, _ := strconv.Atoi(os.Getenv("EBB_MODEL_FIRST"))
	seeds, _ := strconv.Atoi(os.Getenv("EBB_MODEL_SEEDS"))
	var all []int
	if seeds == 0 {
		all = []int{2020, 2249, 3758, 3848, 4898} // each of these has shown a fault after a restore
	}
	for n := range cmp.Or(seeds, 8) {
		all = append(all, first+n)
	}
	for _, seed := range all {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			o := newObserver(t, uint64(seed))
			for _, step := range o.plan() {
				o.steps = append(o.steps, step.name)
				step.run()
				o.look()
				o.checkNothingWentEarly()
				o.checkHolds()
				o.checkReceipts()
				o.checkForecast()
			}
		})
	}
}

// observer knows what was sent, held and purged, and looks for messages in every file that it can find.
type observer struct {
	t     *testing.T
	p     *enginetest.Project
	rand  *rand.Rand
	steps []string

	day      int
	messages []*observed
	holds    map[uint64]*observedHold
	// purges are by their reasons, which the receipts repeat.
	purges map[string]*observedSelector
	backup *observedBackup
	// restored is set from a restore until the archives are next brought back.
	restored bool
	// withoutErasures is set for good by a restore that was given none.
	withoutErasures bool

	// field is today's name of the field that has a patient's number, and cut how many lines each file has lost.
	field string
	cut   map[string]int
	// archivesExpire is set if the project has archive.keep.
	archivesExpire bool

	// stored has the messages whose content the store has, and archived those whose content some archive has.
	stored, archived map[uint64]bool
	read             map[string][]uint64
}

type observed struct {
	id                        uint64
	channel, tenant, mrn, key string
	// keptThrough is the last day on which the whole files keep its content in the store.
	keptThrough int
	// mayGo is set once it is superseded or a purge may have picked it, and lost once a restore has set it aside.
	mayGo, lost bool
}

// observedSelector is a selector as it was meant.
type observedSelector struct {
	tenant, mrn string
	// channels are those whose files had what it selects by.
	channels []string
	// everywhere is set if every channel has had what it selects by, as each has the first name of the field.
	everywhere bool
	// sent is how many messages there had been.
	sent int
	// mayTake has the messages that a purge may count as its own.
	mayTake map[uint64]bool
}

func (s *observedSelector) picks(m *observed) bool {
	return slices.Contains(s.channels, m.channel) && s.means(m)
}

func (s *observedSelector) means(m *observed) bool {
	return cmp.Or(s.tenant, m.tenant) == m.tenant && cmp.Or(s.mrn, m.mrn) == m.mrn
}

type observedHold struct {
	*observedSelector
	// inStore and anywhere are the messages that it has to keep in each.
	inStore, anywhere map[uint64]bool
}

// files gives the project's files whole. Each period ends at midday, so that the time a test takes decides nothing.
func (o *observer) files() map[string]string {
	hl7 := "format: hl7\nfields:\n  facility: MSH.4.1\n  " + o.field + ": PID.3.1\ntenant: facility\n"
	project := enginetest.Preamble + "defaults:\n  retention:\n    metadata: 12h\n    archive:\n      dir: archive\n"
	if o.archivesExpire {
		project += "      keep: 108h\n"
	}
	return map[string]string{
		"ebb.yaml": project,
		"channels/adt/channel.yaml": hl7 + "index: [" + o.field + "]\n" +
			"retention:\n  metadata: 84h\n  content: 36h\n  tenants:\n    EAST: 132h\n",
		"channels/vault/channel.yaml": hl7 + "retention: forever\n",
		"channels/docs/channel.yaml": "format: json\nfields:\n  id: id\n  org: org\n  doc: doc\n  " + o.field + ": mrn\n" +
			"key: id\ntenant: org\nkeyScope: tenant\nrefs:\n  doc: docs\nretention:\n  metadata: 36h\n  tenants:\n    EAST: 108h\n",
	}
}

func (o *observer) daysKept(channel, tenant string) int {
	switch {
	case channel == "vault":
		return 1 << 20
	case channel == "docs" && tenant == "EAST":
		return 4
	}
	return 1
}

// text is a file as it is on disk.
func (o *observer) text(name string) string {
	lines := strings.SplitAfter(o.files()[name], "\n")
	return strings.Join(lines[:len(lines)-o.cut[name]-1], "")
}

func newObserver(t *testing.T, seed uint64) *observer {
	o := &observer{
		t: t, p: enginetest.New(t, ""), rand: rand.New(rand.NewPCG(seed, 2)), field: "mrn", cut: map[string]int{},
		holds: map[uint64]*observedHold{}, purges: map[string]*observedSelector{}, read: map[string][]uint64{},
	}
	o.archivesExpire = o.rand.IntN(3) == 0
	o.mend()
	o.p.Open()
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("steps:", strings.Join(o.steps, ", "))
		}
	})
	return o
}

func (o *observer) must(err error) {
	o.t.Helper()
	if err != nil {
		o.t.Fatal(err)
	}
}

// walk calls each with the files below a folder of the project, by their names in it.
func (o *observer) walk(folder string, each func(name string)) {
	root := o.p.Path(folder)
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error { // a folder that is away has no files
		if err == nil && !entry.IsDir() {
			each(enginetest.Must(filepath.Rel(root, path)))
		}
		return nil
	})
}

func (o *observer) look() {
	o.stored = enginetest.Must(o.p.Engine.RetentionWhole())
	o.archived = map[uint64]bool{}
	for _, folder := range []string{"archive", "cold"} {
		o.walk(folder, func(name string) {
			if strings.HasSuffix(name, archive.Extension) {
				for _, id := range o.bodiesIn(o.p.Path(folder + "/" + name)) {
					o.archived[id] = true
				}
			}
		})
	}
}

func (o *observer) bodiesIn(path string) []uint64 {
	info := enginetest.Must(os.Stat(path))
	version := fmt.Sprint(info.Name(), info.Size(), info.ModTime().UnixNano())
	if _, known := o.read[version]; !known {
		o.read[version] = nil
		for _, row := range archiveRows(o.t, o.p, path) {
			if len(row.Body) > 0 {
				o.read[version] = append(o.read[version], row.ID)
			}
		}
	}
	return o.read[version]
}

func (o *observer) checkNothingWentEarly() {
	for _, m := range o.messages {
		switch {
		case m.mayGo || m.lost || o.stored[m.id]:
		case o.day <= m.keptThrough:
			o.t.Fatalf("%+v went on day %d", *m, o.day)
		case !o.archived[m.id] && !o.archivesExpire:
			o.t.Fatalf("%+v went without an archive", *m)
		}
	}
}

// checkHolds also takes under each hold what it covers now.
func (o *observer) checkHolds() {
	for id, hold := range o.holds {
		for _, m := range o.messages {
			somewhere := o.stored[m.id] || o.archived[m.id]
			if hold.inStore[m.id] && !o.stored[m.id] || hold.anywhere[m.id] && !somewhere {
				o.t.Fatalf("%+v is gone, under hold %d on %+v", *m, id, *hold.observedSelector)
			}
			if hold.picks(m) {
				hold.inStore[m.id], hold.anywhere[m.id] = o.stored[m.id], somewhere
			}
		}
	}
}

func (o *observer) checkReceipts() {
	if len(o.purges) == 0 {
		return
	}
	for _, receipt := range enginetest.Must(o.p.Receipts(o.t.Context())).Receipts {
		s := o.purges[receipt.Reason]
		for _, m := range o.messages[:s.sent] {
			if receipt.Complete && (s.picks(m) || s.everywhere && s.means(m)) && (o.stored[m.id] || o.archived[m.id]) {
				o.t.Fatalf("%q on %+v is complete, and %+v is left; in the store: %v", receipt.Reason, *s, *m, o.stored[m.id])
			}
		}
	}
}

// checkPurge checks that a purge counts nobody else's messages, and stays open if it missed an archive.
func (o *observer) checkPurge(s *observedSelector, result purge.PurgeResult) {
	for id := range result.Receipt.Deleted.IDs.Union(result.Receipt.Held.IDs).All() {
		if !s.mayTake[id] {
			o.t.Fatalf("the receipt for %+v counts message %d", *s, id)
		}
	}
	missed := slices.ContainsFunc(result.Gaps, func(gap search.Unsearched) bool { return gap.File != "" })
	if missed && !result.Unfinished {
		o.t.Fatalf("the purge missed an archive, and has ended: %+v", result.Gaps)
	}
}

// checkOpenPurges checks, after a sweep, that a purge is open only under an alarm, and only while archives are away.
func (o *observer) checkOpenPurges() {
	if enginetest.Must(o.p.Receipts(o.t.Context())).Unfinished == 0 {
		return
	}
	away := o.restored
	o.walk("cold", func(string) { away = true })
	if !o.raised(alarm.PurgeUnfinished) || !away {
		o.t.Fatalf("a purge is open after a sweep; archives are away: %v; alarms: %v", away, o.p.Alarms())
	}
}

func (o *observer) raised(code string) bool {
	return slices.ContainsFunc(enginetest.Must(o.p.Status(o.t.Context())).Alarms, func(a alarm.Alarm) bool { return a.Code == code })
}

// checkForecast holds one point of the forecast against a dry run. The step sweep holds a dry run against a sweep.
func (o *observer) checkForecast() {
	policy := enginetest.Must(o.p.Policy(o.t.Context(), status.PolicyRequest{Chart: true}))
	through := modelPickWith(o.rand, 0, 2, 3)
	at := policy.At.Add(status.NewBuckets()[through].UpTo.Duration())
	forecast, dry := map[string]int{}, map[string]int{}
	for _, c := range policy.Channels {
		for _, bucket := range c.Forecast[:through+1] {
			forecast[c.Name] += bucket.Count
		}
	}
	for _, c := range enginetest.Must(o.p.Retention(o.t.Context(), sweep.RetentionRequest{DryRun: true, At: search.Future{Time: at}})).Channels {
		dry[c.Name] = c.Deleted
	}
	if !maps.Equal(forecast, dry) {
		o.t.Fatalf("by %v the forecast is %v, and the dry run %v", at.Sub(policy.At).Round(time.Minute), forecast, dry)
	}
}

func modelPickWith[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }
