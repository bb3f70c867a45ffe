package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"ebb/engine/config"
	"ebb/engine/lookup"
	"ebb/engine/script"
	"ebb/eventlog/event"
)

// bindLookups works out whether the scripts that run on arrival can ask over a network. The project's
// lookups are there for every channel, so one counts only where a script has its name in quotes.
func (l *Pipeline) bindLookups(p *config.Project, sources []string) {
	l.lookups = lookup.Of(p, l.Settings)
	for _, s := range l.lookups {
		if s.OverNetwork() && named(sources, s.Name) {
			l.overNetwork = true
			l.ahead = min(cmp.Or(l.ahead, s.Ahead), cmp.Or(s.Ahead, l.ahead))
		}
	}
}

// named reports whether any of the files has the name in quotes.
func named(files []string, name string) bool {
	quoted := regexp.MustCompile("[\"'`]" + regexp.QuoteMeta(name) + "[\"'`]")
	return slices.ContainsFunc(files, func(path string) bool {
		text, _ := os.ReadFile(path) // it has just been compiled
		return quoted.Match(text)
	})
}

// checkTables reads the CSV files that the scripts name, so that a bad one is found before any message is.
func (l *Pipeline) checkTables(sources []string) error {
	for _, name := range slices.Sorted(maps.Keys(l.lookups)) {
		s := l.lookups[name]
		if s.CSV == nil || !lookup.Owns(l.Settings, s) && !named(sources, name) {
			continue
		}
		hash, err := l.service.Check(s)
		if err != nil {
			return err
		}
		l.Files[s.CSV.Shown] = hash
	}
	return nil
}

func (l *Pipeline) isLocal(name string) bool {
	s := l.lookups[name]
	return s == nil || !s.OverNetwork()
}

// answers gives the scripts of one message their lookups, and records them. The same question gets the same answer.
type answers struct {
	pipeline *Pipeline
	recorded []event.Lookup
	offline  bool
	// anyNamed allows a network lookup on a channel that is not Queued.
	anyNamed bool

	mu   sync.Mutex
	seen []event.Lookup
	size int
}

// The most that the scripts of one message may look up.
const (
	maxLookups     = 1000
	maxLookupBytes = 16 << 20
)

func find(lookups []event.Lookup, q script.Lookup) (answer json.RawMessage, found bool) {
	for _, known := range lookups {
		if known.Name == q.Name && known.All == q.All && sameJSON(known.Args, q.Args) {
			return known.Answer, true
		}
	}
	return nil, false
}

// sameJSON allows for the spaces and escapes that a file or an archive gives a recorded question.
func sameJSON(a, b json.RawMessage) bool {
	canonical := func(raw json.RawMessage) []byte {
		text, _ := json.Marshal(raw) // bad JSON equals nothing
		return text
	}
	return bytes.Equal(a, b) || bytes.ContainsAny(a, " \n\\") && bytes.Equal(canonical(a), canonical(b))
}

func (a *answers) ask(ctx context.Context, q script.Lookup) (json.RawMessage, error) {
	a.mu.Lock()
	answer, found := find(a.seen, q)
	a.mu.Unlock()
	if found {
		return answer, nil
	}
	answer, err := a.fetch(ctx, q)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.size += len(q.Args) + len(answer)
	if len(a.seen) == maxLookups || a.size > maxLookupBytes {
		return nil, &lookup.Error{
			Name: q.Name, Code: "too-many", Summary: "one message may have 1,000 different lookups, of 16 MiB in all",
		}
	}
	a.seen = append(a.seen, event.Lookup{Name: q.Name, Args: q.Args, All: q.All, Answer: answer})
	return answer, nil
}

func (a *answers) fetch(ctx context.Context, q script.Lookup) (json.RawMessage, error) {
	if answer, found := find(a.recorded, q); found {
		return answer, nil
	}
	l := a.pipeline
	switch s := l.lookups[q.Name]; {
	case s == nil:
		// The name may have been made from the message, so it is not for a log.
		known := cmp.Or(strings.Join(slices.Sorted(maps.Keys(l.lookups)), ", "), "none")
		return nil, &lookup.Error{
			Name: "(unknown)", Code: "unknown", Summary: "it is not under `lookups`",
			Text: fmt.Sprintf("%q is not under `lookups`, which has: %s", q.Name, known),
		}
	case s.OverNetwork() && a.offline:
		return nil, &lookup.Error{Name: s.Name, Code: "not-recorded", Summary: "no answer is recorded for these arguments"}
	case s.OverNetwork() && !l.overNetwork && !a.anyNamed:
		return nil, &lookup.Error{
			Name: s.Name, Code: "not-named",
			Summary: "write its name in quotes in the script, so that the channel knows to wait for it",
		}
	default:
		return l.service.Answer(ctx, s, q)
	}
}
