package crashtest

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"ebb/engine/enginetest"
)

func TestManualNamesEveryCrashPointAndOnlyRealTests(t *testing.T) {
	t.Parallel()
	manual := string(enginetest.Must(os.ReadFile("../../docs/reliability.md")))
	for point := range pointsInSource(t) {
		if !strings.Contains(manual, "`"+point+"`") {
			t.Errorf("docs/reliability.md does not say why a stop at %s is safe", point)
		}
	}
	tests := findInSource(t, true, `func (Test\w+)\(`)
	for _, name := range regexp.MustCompile(`\bTest[A-Z]\w+`).FindAllString(manual, -1) {
		if tests[name] == "" {
			t.Errorf("docs/reliability.md names %s, and there is no such test", name)
		}
	}
}
