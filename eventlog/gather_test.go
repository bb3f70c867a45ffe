package eventlog

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheCommitterWaitsOnlyForCallersThatKeepComingBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const flush = time.Millisecond
		var g gatherer
		// round releases one caller, which comes back after a time, and returns how long the committer waited.
		round := func(away time.Duration) time.Duration {
			g.released(1, flush)
			began := time.Now()
			time.AfterFunc(away, g.joined)
			g.wait()
			waited := time.Since(began)
			time.Sleep(2 * away)
			return waited
		}
		for i, test := range []struct{ away, waited time.Duration }{
			{flush / 4, 0}, {flush / 4, 0}, {flush / 4, 0},
			{flush / 4, flush / 4},
			{10 * flush, flush},
			{flush / 4, 0},
		} {
			if waited := round(test.away); waited != test.waited {
				t.Errorf("round %d: waited %v, want %v", i, waited, test.waited)
			}
		}
	})
}
