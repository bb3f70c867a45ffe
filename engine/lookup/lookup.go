package lookup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"github.com/tidwall/gjson"

	"ebb/engine/alarm"
	"ebb/engine/script"
)

// Error is a lookup that gave no answer.
type Error struct {
	Name string
	// Code and Summary hold no content. Text may.
	Code, Summary, Text string
	// Retry is set if the same lookup may succeed later.
	Retry bool
}

func (e *Error) Error() string { return "lookup " + e.Name + ": " + cmp.Or(e.Summary, e.Code) }

// Full is Error with what the peer said.
func (e *Error) Full() string { return "lookup " + e.Name + ": " + cmp.Or(e.Text, e.Summary, e.Code) }

// source is an open lookup.
type source interface {
	// ask returns the first row or, with all, an array of every row. It returns nil for none.
	ask(ctx context.Context, args gjson.Result, all bool) (json.RawMessage, error)
	close()
}

// Service answers the lookups of every channel. Its zero value works.
type Service struct {
	// Edited, if set, is told of each edit to a CSV file before it is used. An error keeps it from being used.
	Edited func(path, sha256 string) error
	// Alarms, if set, hears of a CSV file that can no longer be read.
	Alarms *alarm.Set

	mu      sync.Mutex
	sources map[string]source
	// problems says, by path, why a CSV file cannot be read.
	problems map[string]string
	cache    cache
}

// Answer looks one thing up. Its error is an *Error, or ctx's.
func (s *Service) Answer(ctx context.Context, settings *Settings, q script.Lookup) (json.RawMessage, error) {
	from, err := s.open(settings)
	var answer json.RawMessage
	if err == nil {
		ask := func() (json.RawMessage, error) { return from.ask(ctx, gjson.ParseBytes(q.Args), q.All) }
		answer, err = s.cache.get(settings, q, ask)
	}
	if err == nil || ctx.Err() != nil {
		return answer, ctx.Err()
	}
	failure := Error{Code: "unreachable", Summary: err.Error(), Retry: true}
	if known, ok := errors.AsType[*Error](err); ok {
		failure = *known
	}
	failure.Name = settings.Name
	return nil, &failure
}

func (s *Service) open(settings *Settings) (from source, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if from = s.sources[settings.identity]; from != nil {
		return from, nil
	}
	switch {
	case settings.CSV != nil:
		from = &csvFile{CSV: settings.CSV, service: s}
	case settings.HTTP != nil:
		from, err = openHTTP(settings.HTTP)
	default:
		from, err = openSQL(settings.SQL)
	}
	if err != nil {
		return nil, err
	}
	if s.sources == nil {
		s.sources = map[string]source{}
	}
	s.sources[settings.identity] = from
	return from, nil
}

// Check reads a CSV lookup's file, if it has changed, and returns its hash. It fails if the file is bad now.
func (s *Service) Check(settings *Settings) (hash string, err error) {
	from, _ := s.open(settings) // opening a file reads nothing
	t, err := from.(*csvFile).reload(context.Background())
	if err != nil {
		return "", err
	}
	return t.hash, t.problem
}

// EmptyCache forgets every answer, and any that is on its way. A purge calls it.
func (s *Service) EmptyCache() { s.cache.empty() }

// Close drops the connections.
func (s *Service) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, from := range s.sources {
		from.close()
	}
	s.sources = nil
}

// named gives a value to each name. One argument that is no object stands for the only name.
func named(args gjson.Result, names []string) (map[string]gjson.Result, error) {
	values := map[string]gjson.Result{}
	distinct := slices.Compact(slices.Sorted(slices.Values(names)))
	if args.IsObject() {
		values = args.Map()
	} else if len(distinct) == 1 {
		values[distinct[0]] = args
	}
	for _, name := range distinct {
		if !values[name].Exists() {
			return nil, &Error{Code: "no-value", Summary: name + " has no value: pass { " + name + ": … }"}
		}
	}
	return values, nil
}

// array joins rows into a JSON array.
func array(rows []json.RawMessage) json.RawMessage {
	joined := json.RawMessage("[")
	for i, row := range rows {
		if i > 0 {
			joined = append(joined, ',')
		}
		joined = append(joined, row...)
	}
	return append(joined, ']')
}

// firstOrAll is what ask returns for some rows.
func firstOrAll(rows []json.RawMessage, all bool) json.RawMessage {
	switch {
	case len(rows) == 0:
		return nil
	case all:
		return array(rows)
	}
	return rows[0]
}
