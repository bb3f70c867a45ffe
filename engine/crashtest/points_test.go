package crashtest

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"ebb/archive"
	"ebb/engine/enginetest"
)

// elsewhere are the files whose points need a backup, a damaged log or a cluster. Their own tests stop at them.
var elsewhere = regexp.MustCompile(`^(restore|salvage|cluster|migrate)`)

// laterPasses are for points that start-up passes, before there is anything to lose.
var laterPasses = []string{"commit:12", "projection:4", "audit.relayed:5", "forward.sent:3", "keys.destroyed:2", "rekey.file:2", "deleted:2"}

// pointsInSource returns each crash point with the name of its file.
func pointsInSource(t *testing.T) map[string]string {
	points, call := map[string]string{}, regexp.MustCompile(`crash\.At\(([^)]*)\)`)
	err := filepath.WalkDir("../..", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := os.ReadFile(path)
		for _, found := range call.FindAllSubmatch(text, -1) {
			points[strings.Trim(string(found[1]), `"`)] = entry.Name()
		}
		return err
	})
	if err != nil || points["commit"] == "" {
		t.Fatalf("the source was not read: %v", err)
	}
	return points
}

// sideBySide runs subtests that mostly wait, more at a time than there are cores.
func sideBySide(t *testing.T, names []string, test func(t *testing.T, name string)) {
	var all errgroup.Group
	all.SetLimit(5)
	for _, name := range names {
		all.Go(func() error {
			t.Run(name, func(t *testing.T) { test(t, name) })
			return nil
		})
	}
	_ = all.Wait()
}

// A point that is added to the source is tested with no change here, and fails if the steps do not reach it.
func TestPromisesHoldAtEveryCrashPoint(t *testing.T) {
	t.Parallel()
	points := pointsInSource(t)
	maps.DeleteFunc(points, func(_, file string) bool { return elsewhere.MatchString(file) })
	sideBySide(t, append(slices.Sorted(maps.Keys(points)), laterPasses...), func(t *testing.T, point string) {
		s := newSite(t)
		if s.launch(s.binary.With("EBB_CRASH_AT=" + point)) {
			if err := inTurn(s.stepsTo(point)...); err == nil {
				t.Fatal("no step reaches this point")
			} else if strings.HasPrefix(err.Error(), "waited in vain") {
				t.Fatal(err)
			}
		}
		s.ebb.Wait()
		s.kill()
		s.start()
		s.check(false)

		if s.current != "dev" {
			s.must(s.rekey())
			if infos := enginetest.Must(archive.List(s.ctx, s.Path("archive"), s.keys[1:])); slices.ContainsFunc(infos, func(i archive.Info) bool { return i.Err != nil }) {
				t.Errorf("the new key does not open every archive: %+v", infos)
			}
		}
		s.must(inTurn(s.placeHold, s.traffic))
		s.finish()
		if strings.HasPrefix(point, "purge.") || strings.HasPrefix(point, "rewrite.") {
			if len(s.purges) == 0 || !s.purges[0].audited {
				t.Error("the purge that was cut short did not finish")
			}
		}
	})
}

// stepsTo is work that passes every point. The costly steps come last, or first for the points that need them.
func (s *site) stepsTo(point string) []func() error {
	steps := []func() error{s.placeHold, s.traffic, s.drain}
	switch name, _, _ := strings.Cut(point, ":"); {
	case name == "commit.part" || strings.HasPrefix(name, "compact."):
		steps = append(steps, s.compact)
	case name == "projection.shrunk":
		steps = append(steps, s.shrink)
	}
	return append(steps, s.expire, s.traffic, s.purge, s.rekey, s.prune, s.compact, s.shrink)
}
