package docs

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	et "ebb/engine/enginetest"
)

// commandLines returns what follows `ebb` wherever a page gives a command, up to a pipe, a comment or the like.
func (p page) commandLines() []string {
	code := slices.Concat(p.blocks("sh"), p.blocks("console"), captures("`([^`]+)`", strings.ReplaceAll(p.prose(), "\n", " ")))
	return captures(`(?m)(?:^|&& |\| |\(|\$ |-u ebb | /|:/project )(?:ebb|go run \.) +([^|&>#;)\n]+)`, strings.Join(code, "\n"))
}

func TestCommandLinesNameRealCommandsAndFlags(t *testing.T) {
	ebb, dir := et.Build(t), t.TempDir()
	t.Parallel()
	helps := map[string]string{}
	help := func(command []string) string {
		key := strings.Join(command, " ")
		if helps[key] == "" {
			helps[key] = ebb.Must(t, dir, slices.Concat(command, []string{"--help"})...)
		}
		return helps[key]
	}
	ignored, word := regexp.MustCompile(`-C \S+|"[^"]*"`), regexp.MustCompile(`^[a-z]+$`)
	checked := 0
	for _, p := range pages() {
		for _, line := range p.commandLines() {
			checked++
			var command []string
			for _, w := range strings.Fields(ignored.ReplaceAllString(line, "")) {
				subcommands := captures(`(?m)^  ([a-z]+)  +[A-Z]`, help(command))
				if !word.MatchString(w) || len(subcommands) == 0 {
					break
				}
				if !slices.Contains(subcommands, w) {
					t.Errorf("%s: ebb %s: there is no command %q", p, line, w)
					break
				}
				command = append(command, w)
			}
			flags := captures(`(?m)^ +(?:-\w, )?(--[\w-]+)`, help(command))
			for _, flag := range captures(`(--[\w-]+)`, line) {
				if !slices.Contains(flags, flag) {
					t.Errorf("%s: ebb %s: there is no flag %s", p, line, flag)
				}
			}
		}
	}
	if checked < 200 {
		t.Errorf("only %d command lines were found", checked)
	}
}
