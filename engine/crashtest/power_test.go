package crashtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ebb/engine/enginetest"
	"ebb/eventlog/keys"
)

func needStrace(t *testing.T) {
	if out, err := exec.Command("strace", "-o", os.DevNull, "true").CombinedOutput(); err != nil {
		t.Skipf("strace does not work here: %v %s", err, out)
	}
}

// startTraced starts the engine under strace. The function that it returns stops it.
func (s *site) startTraced() (stop func() []call) {
	trace, tracing := filepath.Join(s.t.TempDir(), "trace"), s.binary
	// With -D the engine is still the process that was started, and its exit code is seen.
	tracing.Under = []string{"strace", "-D", "-f", "--seccomp-bpf", "-yy", "-x", "-s", "65536", "-e", "signal=none", "-e", "trace=" + traced, "-o", trace}
	if !s.launch(tracing) {
		s.t.Fatal("the engine did not start")
	}
	return func() []call {
		s.ebb.Stop()
		return parseTrace(string(enginetest.Must(os.ReadFile(trace))))
	}
}

// A killed engine may have written what it never flushed. The next reads that as if it were
// on disk, and removes source files and destroys keys on the strength of it.
func TestStartAfterAKillFlushesWhatItFinds(t *testing.T) {
	t.Parallel()
	needStrace(t)
	s := newSite(t)
	s.start()
	s.must(s.traffic())
	s.kill()
	calls := s.startTraced()()
	acts := slices.IndexFunc(calls, func(c call) bool {
		return c.name == "write" && strings.Contains(c.path, "/.ebb/data/") && !strings.Contains(c.path, "/damaged/") || strings.HasSuffix(c.to+c.path, ".hl7") && c.name != "open"
	})
	for _, path := range []string{blocks + "1.blk", "/EVENTS/msgs", "/streams", "/AUDIT/msgs/1.blk", "/keys/" + keys.FileName(0), "/keys", "/data"} {
		if !slices.ContainsFunc(calls[:acts], func(c call) bool { return c.name == "fsync" && strings.HasSuffix(c.path, path) }) {
			t.Errorf("%s is not flushed before the %s of %s", path, calls[acts].name, calls[acts].path)
		}
	}
}

// A kill leaves the page cache; a power cut does not. So this reads, from the
// engine's very first start on, what had been flushed at each step.
func TestEveryStepFollowsItsFlush(t *testing.T) {
	t.Parallel()
	needStrace(t)
	s := newSite(t)
	stop := s.startTraced()
	checked := func() error { s.check(false); return nil } // which learns the ids before they are purged
	s.must(inTurn(s.placeHold, s.traffic, s.drain, s.expire, checked, s.compact, s.traffic, s.drain, checked, s.purge, s.rekey))
	calls, dir := stop(), enginetest.Must(filepath.EvalSymlinks(s.Dir))
	idOf := func(n int) uint64 { return s.messages[n].id }
	o := checkOrder(calls, dir, idOf)
	t.Logf("%d calls: %v", len(calls), o.taken)
	for step, early := range o.early {
		t.Errorf("%s came too early %d times, first at %s", step, len(early), early[0])
	}

	// Each rule must be able to fail: here the flushes of one file or folder are taken out.
	newBlock := calls[slices.IndexFunc(calls, func(c call) bool { return strings.HasSuffix(c.path, blocks+"2.blk") })].began
	for _, doctored := range []struct {
		unflushed string
		after     int
		want      []string
	}{
		{".blk", 0, []string{stepACK, step2xx, stepRemoval, stepOutput, stepDestroy, stepDelete, stepTruncate}},
		{"/EVENTS/msgs", newBlock, []string{stepACK, step2xx, stepRemoval, stepTruncate}},
		{"/streams", 0, []string{stepACK}},
		{"/.ebb", 0, []string{stepACK}},
		{"/keys", 0, []string{stepACK, stepRetire}},
		{".keys", 0, []string{stepReceipt, stepTruncate}},
		{".partial", 0, []string{stepReplace, stepDelete}},
		{"/archive", 0, []string{stepDelete}},
		{"/archive/lab", 0, []string{stepDelete}},
		{"/in", 0, []string{stepForget}},
		{"/out", 0, []string{stepDelivered}},
	} {
		o := checkOrder(slices.DeleteFunc(slices.Clone(calls), func(c call) bool {
			return c.name == "fsync" && c.began > doctored.after && strings.HasSuffix(c.path, doctored.unflushed)
		}), dir, idOf)
		for _, step := range doctored.want {
			if len(o.early[step]) == 0 {
				t.Errorf("with no flush of %s, nothing is said about %s", doctored.unflushed, step)
			}
		}
	}
}
