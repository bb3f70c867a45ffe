package table_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"runtime"
	"runtime/metrics"
	"slices"
	"testing"
	"time"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/enginetest"
	"ebb/engine/sweep"
	"ebb/eventlog/wait"
)

// Run these with a number of rows, as in -benchtime 300000x. The servers flush each commit.

func durableServer(b *testing.B, dialect database.Dialect) *databasetest.Server {
	if dialect == database.Postgres {
		return databasetest.NewServer(b, dialect, "--fsync=on", "--shared-buffers=512MB")
	}
	return databasetest.NewServer(b, dialect, "--innodb-flush-log-at-trx-commit=1", "--debug-no-sync=0",
		"--innodb-buffer-pool-size=512M", "--innodb-log-file-size=512M")
}

const liveRows = 10_000

// fill makes b.N rows of about 200 bytes that are due, and then some that are not.
func fill(b *testing.B, db *databasetest.Database, settings string) *rig {
	r := newRig(b, db, settings).opened()
	r.sweep(accept)
	n := db.Pick("n::text", "n", "")
	db.Run(fmt.Sprintf("insert into sessions select n, concat('user', n %% 5000), concat('org', n %% 50), "+
		"case when n > %d then timestamp %s else timestamp %s end, false, concat(md5(%s), repeat(' and so on', 13)) from %s",
		b.N, fresh, old, n, db.Numbers(b.N+liveRows)), db.Pick("analyze sessions", "analyze table sessions", ""))
	return r
}

func (r *rig) opened() *rig {
	r.Open()
	return r
}

// timed reports the rate of some work that deletes the due rows.
func timed(b *testing.B, r *rig, work func()) {
	b.ResetTimer()
	work()
	b.StopTimer()
	r.db.Want("select count(*) from sessions", fmt.Sprint(liveRows))
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "rows/s")
}

// sweepWatchingMemory also reports the most live heap.
func sweepWatchingMemory(b *testing.B, r *rig) {
	b.StopTimer()
	runtime.GC() // the last count of live bytes is from the engine's start, which reserves many
	b.StartTimer()
	ctx, stop := context.WithCancel(b.Context())
	most := make(chan uint64)
	go func() {
		sample, peak := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			metrics.Read(sample)
			peak = max(peak, sample[0].Value.Uint64())
		}
		most <- peak
	}()
	r.sweep(sweep.RetentionRequest{})
	stop()
	b.ReportMetric(float64(<-most)/1e6, "live-MB")
}

func BenchmarkSweepMariaDB(b *testing.B) {
	server := durableServer(b, database.MySQL)
	for _, mode := range []struct{ name, settings string }{{"delete", sessions}, {"archive", archiving + sessions}} {
		b.Run(mode.name+"/ebb", func(b *testing.B) {
			r := fill(b, server.New(b), mode.settings)
			timed(b, r, func() { sweepWatchingMemory(b, r) })
		})
		b.Run(mode.name+"/pt-archiver", func(b *testing.B) {
			if _, err := exec.LookPath("pt-archiver"); err != nil {
				b.Skip("pt-archiver is not installed")
			}
			r := fill(b, server.New(b), mode.settings)
			output := "--purge"
			if mode.name == "archive" {
				output = "--file=" + r.Path("rows.txt")
			}
			source := fmt.Sprintf("h=127.0.0.1,P=%d,u=ebb,p=%s,D=%s,t=sessions", server.Port, databasetest.Password, r.db.Name)
			timed(b, r, func() {
				out, err := exec.Command("pt-archiver", "--source", source, "--where", "created_at < '2021-01-01'", output,
					"--limit=1000", "--commit-each", "--bulk-delete", "--no-check-charset", "--no-version-check").CombinedOutput()
				if err != nil {
					b.Fatalf("%v\n%s", err, out)
				}
			})
		})
	}
}

// BenchmarkApplicationDuringSweep reports the 99th percentile of an application's updates, before a sweep and during it.
// The sweep has a process of its own, so that the application does not wait for Go's scheduler.
func BenchmarkApplicationDuringSweep(b *testing.B) {
	for _, dialect := range []database.Dialect{database.Postgres, database.MySQL} {
		server := durableServer(b, dialect)
		b.Run(string(dialect), func(b *testing.B) {
			ebb, r := enginetest.Build(b), fill(b, server.New(b), archiving+sessions)
			r.Close()
			p99During := func(work func()) float64 {
				done := make(chan struct{})
				go func() { defer close(done); work() }()
				var took []time.Duration
				for ; len(took) == 0 || !wait.Closed(done); time.Sleep(time.Millisecond) {
					began := time.Now()
					enginetest.Must(r.db.Exec(b.Context(), fmt.Sprintf("update sessions set note = '%d' where id = %d", len(took), b.N+1+rand.IntN(liveRows))))
					took = append(took, time.Since(began))
				}
				slices.Sort(took)
				return took[len(took)*99/100].Seconds() * 1000
			}
			quiet := p99During(func() { time.Sleep(3 * time.Second) })
			timed(b, r, func() { b.ReportMetric(p99During(func() { ebb.Must(b, r.Dir, "retention") }), "p99-ms-during") })
			b.ReportMetric(quiet, "p99-ms-before")
		})
	}
}
