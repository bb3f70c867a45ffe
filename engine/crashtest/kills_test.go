package crashtest

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	kills = flag.Int("kills", 15, "how often TestPromisesHoldThroughRandomKills kills the engine")
	seed  = flag.Uint64("seed", 1, "chooses the moments and the work of those kills")
)

// killsPerSite keeps a round's cost level: a purge reads every archive there is.
const killsPerSite = 25

func TestPromisesHoldThroughRandomKills(t *testing.T) {
	t.Parallel()
	for done := 0; done < *kills; done += killsPerSite {
		t.Run(fmt.Sprint("from-", done), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(*seed, uint64(done)))
			s := newSite(t)
			s.interval = "1s"
			s.configure()
			began := time.Now()
			s.start()
			startUp := time.Since(began)
			s.must(s.placeHold())
			for rounds := min(killsPerSite, *kills-done); s.kills < rounds; s.start() {
				s.check(false)
				s.loadAndKill(random)
				// Some kills fall in the recovery from the last.
				if s.kills < rounds && random.IntN(4) == 0 {
					s.ebb = s.binary.Launch(t, s.Dir, "start")
					time.Sleep(time.Duration(random.Float64() * float64(startUp)))
					s.kill()
				}
			}
			s.finish()
			s.logTotals()
		})
	}
}

// loadAndKill runs every kind of work at once, and kills the engine in the middle.
func (s *site) loadAndKill(random *rand.Rand) {
	// The first purge turns this into a compaction.
	if random.IntN(4) == 0 {
		for range 4 {
			s.must(s.ballast(4 << 20))
		}
	}
	ctx, stop := context.WithCancel(s.ctx)
	var killed atomic.Bool
	var all sync.WaitGroup
	repeat := func(pause time.Duration, work func() error) {
		all.Go(func() {
			for time.Sleep(pause); ctx.Err() == nil; time.Sleep(pause) {
				if err := work(); err != nil {
					if !killed.Load() {
						s.t.Errorf("before the kill: %v", err)
					}
					return
				}
			}
		})
	}
	upTo := func(ms int) time.Duration { return time.Duration(5+random.IntN(ms)) * time.Millisecond }
	for _, channel := range []string{lab, lab, lab, drop} {
		repeat(0, func() error { return s.sendMLLP(channel, math.MaxInt) })
	}
	repeat(0, func() error { return s.sendHTTP(math.MaxInt) })
	repeat(upTo(20), func() error { return s.placeFile(3) })
	repeat(upTo(150), s.sweep)
	repeat(upTo(200), s.purge)
	if random.IntN(4) == 0 {
		repeat(upTo(20), func() error { return s.ballast(5 << 20) })
	}
	time.Sleep(upTo(300))
	killed.Store(true)
	stop()
	s.kill()
	all.Wait()
}

func (s *site) logTotals() {
	acked, repeats := 0, 0
	for _, m := range s.messages {
		if m.answer == acknowledged || m.channel == files {
			acked++
		}
	}
	for _, k := range s.sinks {
		seen := map[string]bool{}
		for _, connection := range k.received() {
			for _, body := range connection {
				if seen[body] {
					repeats++
				}
				seen[body] = true
			}
		}
	}
	s.t.Logf("seed %d: %d kills, %d messages acknowledged, %d deleted, %d archives, %d purges, %d repeats, the log cut before record %d",
		*seed, s.kills, acked, len(s.deletions), len(s.archives), len(s.purges), repeats, s.firstRecord)
}
