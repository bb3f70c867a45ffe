package table_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"ebb/engine/connection/databasetest"
	"ebb/engine/enginetest"
	"ebb/eventlog/wait"
)

var kills = flag.Int("kills", 12, "how often to kill a sweep or a purge on each database")

// Each round has at least so many rows to delete, which take two transactions.
const roundRows = 1100

// application changes rows while Ebb deletes them, and remembers each change that took.
type application struct {
	db *databasetest.Database
	// purged has, for each row that was ever added, whether its tenant is purged. The others are due.
	purged  map[int]bool
	kept    map[int]bool
	version map[int]int
}

// add inserts rows that are due or, given a tenant, rows of that tenant that are not. Ebb holds every hundredth.
func (a *application) add(count int, tenant string) {
	first, org, created := len(a.purged), "null", old
	if tenant != "" {
		org, created = "'"+tenant+"'", fresh
	}
	a.db.Run(
		fmt.Sprintf("insert into sessions select n + %d, (n + %[1]d) %% 100, %s, %s, false, '0' from %s", first, org, created, a.db.Numbers(count)),
		fmt.Sprintf("insert into turns select id, 'said' from sessions where id > %d", first))
	for id := first + 1; id <= first+count; id++ {
		a.purged[id] = tenant != ""
		a.kept[id] = id%100 == 0
	}
}

func (a *application) ids(condition string) (ids []int) {
	for _, id := range a.db.Rows("select id from sessions where " + condition) {
		ids = append(ids, enginetest.Must(strconv.Atoi(id)))
	}
	return ids
}

// stillToGo is the rows that Ebb has still to delete.
const stillToGo = "not legal_hold and user_id <> '0' and (org is not null or created_at = " + old + ")"

// run edits, holds and renews some of the rows, until ctx ends.
func (a *application) run(ctx context.Context, ids []int, random *rand.Rand) {
	for wait.Sleep(ctx, 2*time.Millisecond) {
		id := ids[random.IntN(len(ids))]
		change, keeps := fmt.Sprintf("note = '%d'", a.version[id]+1), false
		if choice := random.IntN(4); choice == 0 {
			change, keeps = "legal_hold = true", true
		} else if choice == 1 && !a.purged[id] {
			change, keeps = "created_at = "+fresh, true
		}
		n, err := a.db.Exec(context.Background(), fmt.Sprintf("update sessions set %s where id = %d", change, id))
		if err == nil && n == 1 && keeps {
			a.kept[id] = true
		} else if err == nil && n == 1 {
			a.version[id]++
		}
	}
}

// Half of the kills meet a table with children, and half one without, whose rows Ebb deletes in another way.
func TestKillsLeaveNoRowDeletedWrongly(t *testing.T) {
	t.Parallel()
	for name, children := range map[string]string{"children": withTurns, "plain": ""} {
		t.Run(name, func(t *testing.T) {
			databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
				ebb, r := enginetest.Build(t, "crashpoints"), newRig(t, db, archiving+sessions+children)
				ebb.Must(t, r.Dir, "retention", "--accept")
				ebb.Must(t, r.Dir, "hold", "add", "--where", "user=0", "--reason", "a case")
				app := &application{db: db, purged: map[int]bool{}, kept: map[int]bool{}, version: map[int]int{}}
				for round, killed := 0, 0; killed*2 < *kills; round++ {
					if round > *kills+10 {
						t.Fatalf("only %d of %d rounds ended in a kill", killed, round)
					}
					if killRound(t, ebb, r, app, round) {
						killed++
					}
				}
				ebb.Must(t, r.Dir, "retention")
				ebb.Must(t, r.Dir, "check")
				gone := judgeRows(t, r, app, children != "")
				judgeEntries(t, ebb.Must(t, r.Dir, "audit", "export"), gone)
			})
		})
	}
}

// killRound runs a sweep or a purge beside the application, and reports whether it was killed before its end.
func killRound(t *testing.T, ebb enginetest.Binary, r *rig, app *application, round int) bool {
	command := []string{"retention"}
	if round%3 == 2 {
		tenant := fmt.Sprint("tenant", round)
		command = []string{"purge", "--tenant", tenant, "--reason", "a request", "--yes"}
		app.add(roundRows, tenant)
	} else if lacking := roundRows - len(app.ids(stillToGo+" and org is null")); lacking > 0 {
		app.add(lacking, "")
	}
	ids, random := app.ids(stillToGo), rand.New(rand.NewPCG(uint64(round), 1))
	delay := time.Duration(random.IntN(20_000)) * time.Microsecond
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { app.run(ctx, ids, random) })
	defer running.Wait()
	defer stop()

	// Without a point, the kill comes at some moment after the first rows have gone.
	points := []string{"table.committed", "table.intended", "table.committed:2", "", "table.deleted"}
	point := points[round%len(points)]
	const count = "select count(*) from sessions"
	before := r.db.Rows(count)[0]
	process := ebb.With("EBB_CRASH_AT="+point).Launch(t, r.Dir, command...)
	if point == "" {
		for !process.Ended() && r.db.Rows(count)[0] == before {
			time.Sleep(3 * time.Millisecond)
		}
		time.Sleep(delay)
		process.Kill()
	}
	return process.Wait() == -1
}

// judgeRows checks the fate of each row, and counts those that are gone by the reason for which they went.
func judgeRows(t *testing.T, r *rig, app *application, hasChildren bool) (gone map[string]int) {
	present, archived, gone := map[int]bool{}, map[string]bool{}, map[string]int{}
	for _, id := range app.ids("1 = 1") {
		present[id] = true
	}
	for _, row := range r.archived() {
		if !hasChildren || gjson.GetBytes(row.Body, "children.turns.#").Int() == 1 {
			archived[gjson.GetBytes(row.Body, "[row.id,row.note]").Raw] = true
		}
	}
	for id, purged := range app.purged {
		switch {
		case app.kept[id] && !present[id]:
			t.Fatalf("row %d was held or no longer due, and is gone", id)
		case app.kept[id]:
		case present[id]:
			t.Fatalf("row %d is due or purged, and is still there", id)
		case purged:
			gone["purge"]++
		case !archived[fmt.Sprintf(`[%d,"%d"]`, id, app.version[id])]:
			t.Fatalf("row %d is gone, and no archive has its last version", id)
		default:
			gone["retention"]++
		}
	}
	if hasChildren {
		r.db.Want("select count(*) from turns", strconv.Itoa(len(present)))
	}
	if len(app.version) == 0 || len(app.ids("legal_hold")) == 0 {
		t.Fatal("the application edited or held no row")
	}
	return gone
}

func judgeEntries(t *testing.T, entries string, gone map[string]int) {
	audited, settled := map[string]int{}, 0
	for line := range strings.Lines(entries) {
		entry := gjson.Parse(line)
		if rows := entry.Get("detail.rows"); entry.Get("action").Str == "retention.delete" && rows.Exists() {
			audited[entry.Get("detail.reason").Str] += int(rows.Int())
		}
		if entry.Get("detail.settled").Bool() {
			settled++
		}
	}
	if !maps.Equal(audited, gone) || settled == 0 {
		t.Fatalf("gone: %v; audited: %v, with %d entries settled after a kill", gone, audited, settled)
	}
	t.Logf("gone and audited: %v, with %d entries settled after a kill", gone, settled)
}
