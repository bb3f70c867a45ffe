package projections

import (
	"log/slog"
	"syscall"
	"testing"

	"ebb/eventlog/logtest"
	"ebb/eventlog/natstest"
)

// It takes the whole process's descriptors away, so it cannot be parallel.
func TestARebuildThatFailedIsTriedAgain(t *testing.T) {
	options := logtest.Options(t)
	log := logtest.Open(t, options).Log
	s, err := Open(t.Context(), log, Options{Dir: options.Dir, Log: slog.New(slog.DiscardHandler)})
	logtest.Must(t, err)
	defer s.Close()

	var before syscall.Rlimit
	logtest.Must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &before))
	logtest.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: before.Max}))
	healed, reported := s.rebuildDamaged(errDamaged), s.Err()
	logtest.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &before))
	if healed == nil || reported == nil {
		t.Fatalf("with no descriptor, the rebuild gave %v and the store reports %v", healed, reported)
	}
	natstest.Eventually(t, "the store is well again", func() bool { return s.Err() == nil })
}
