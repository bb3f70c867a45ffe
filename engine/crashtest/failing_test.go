package crashtest

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"ebb/engine/enginetest"
	"ebb/eventlog/keys"
)

// failCalls makes the engine's calls of one kind on one file fail with EIO.
// Once one has, it mends the disk and sends how many did.
func (s *site) failCalls(name, path string) (mended chan int) {
	var output enginetest.Buffer
	path = filepath.Join(enginetest.Must(filepath.EvalSymlinks(s.Dir)), path)
	strace := exec.CommandContext(s.ctx, "strace", "-f", "-p", fmt.Sprint(s.ebb.PID), "-P", path, "-e", "signal=none", "-e", "trace="+name, "-e", "inject="+name+":error=EIO")
	strace.Stderr = &output
	s.must(strace.Start())
	s.must(s.until("strace is attached", func() (bool, error) { return output.String() != "", nil }))
	if !strings.Contains(output.String(), "attached") {
		s.t.Skipf("strace cannot attach here: %v %s", strace.Wait(), &output)
	}
	mended = make(chan int, 1)
	go func() {
		_ = s.until("a call fails", func() (bool, error) { return strings.Contains(output.String(), "INJECTED"), nil })
		_ = strace.Process.Signal(syscall.SIGTERM)
		_ = strace.Wait()
		mended <- strings.Count(output.String(), "INJECTED")
	}()
	return mended
}

// After a failed flush the bytes may be on disk or not. Whichever it is, a sender
// that was told AA finds its message, and one that was told AR does not.
func TestFailedWritesAreSettled(t *testing.T) {
	t.Parallel()
	needStrace(t)
	const streams = ".ebb/data/log/jetstream/EBB/streams/"
	paths := map[string]string{
		"log": streams + "EVENTS/msgs/1.blk", "AUDIT": streams + "AUDIT/msgs/1.blk",
		"keys": ".ebb/data/keys/" + keys.FileName(0), "projections": ".ebb/data/projections.db", "source": "in", "destination": "out",
	}
	faults := []string{
		"log pwrite64", "log fsync", "AUDIT pwrite64", "AUDIT fsync", "keys pwrite64", "keys fsync",
		"projections pwrite64", "projections fdatasync", "source fsync", "destination fsync",
	}
	sideBySide(t, faults, func(t *testing.T, fault string) {
		s := newSite(t)
		s.failedWrites = true
		s.start()
		s.must(inTurn(s.placeHold, s.traffic, s.drain))
		file, name, _ := strings.Cut(fault, " ")
		mended := s.failCalls(name, paths[file])
		if err := s.traffic(); err != nil && !errors.Is(err, errRefused) {
			t.Error(err)
		}
		t.Log("the purge:", s.purge())
		if <-mended == 0 {
			t.Fatal("no call failed")
		}
		s.awaitAnswer(false)
		s.must(s.traffic())
		s.awaitAlarm("store-failing", false)
		s.finish()
	})
}
