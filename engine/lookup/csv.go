package lookup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"ebb/engine/config"
	"ebb/engine/format"
	"ebb/engine/format/formats"
	"ebb/eventlog/wait"
)

const (
	// maxTable bounds a file that is held in memory.
	maxTable = 256 << 20
	// settle is how long a file must have been left alone, so that half of a save is not taken for the table.
	settle = 200 * time.Millisecond
)

// AlarmUnreadable stands while a CSV file cannot be read, and its last good state is used.
const AlarmUnreadable = "lookup-unreadable"

// csvFile is a table that follows its file.
type csvFile struct {
	*CSV
	service *Service
	loading sync.Mutex
	table   atomic.Pointer[table]
}

// table is the last good state of a file, and the state in which the file was last seen.
type table struct {
	rows map[string][]json.RawMessage
	hash string
	// problem is why the file, as it was last seen, is not the table.
	problem error
	seen    fs.FileInfo // nil if it was not there
}

func (f *csvFile) ask(ctx context.Context, args gjson.Result, all bool) (json.RawMessage, error) {
	values, err := named(args, []string{f.Key})
	if err != nil {
		return nil, err
	}
	t := f.table.Load()
	if info, _ := os.Stat(f.Path); t == nil || !same(t.seen, info) {
		if t, err = f.reload(ctx); err != nil {
			return nil, &Error{Code: AlarmUnreadable, Summary: err.Error()}
		}
	}
	return firstOrAll(t.rows[strings.TrimSpace(values[f.Key].String())], all), nil
}

func (*csvFile) close() {}

func same(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// reload reads the file once it has settled. A bad one leaves the last good table in use, under an alarm.
func (f *csvFile) reload(ctx context.Context) (*table, error) {
	f.loading.Lock()
	defer f.loading.Unlock()
	last := f.table.Load()
	info, _ := os.Stat(f.Path) // reading it says what is wrong
	if last != nil && same(last.seen, info) {
		return last, nil
	}
	if info != nil && time.Since(info.ModTime()).Abs() < settle {
		wait.Sleep(ctx, settle)
	}
	rows, hash, err := f.read()
	if now, _ := os.Stat(f.Path); last != nil && !same(now, info) {
		return last, nil // it is still being written
	}
	if err == nil && last != nil && f.service.Edited != nil {
		if err := f.service.Edited(f.Shown, hash); err != nil {
			return nil, err
		}
	}
	problem := ""
	if err != nil && last == nil {
		return nil, err
	} else if err != nil {
		rows, hash = last.rows, last.hash
		problem = err.Error() + "; its last good state is used"
	}
	f.service.noteProblem(f.Path, problem)
	t := &table{rows, hash, err, info}
	f.table.Store(t)
	return t, nil
}

// noteProblem records why a file cannot be read or, given "", that it can. One alarm names every such file.
func (s *Service) noteProblem(path, problem string) {
	if s.Alarms == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.problems == nil {
		s.problems = map[string]string{}
	}
	delete(s.problems, path)
	if problem != "" {
		s.problems[path] = problem
	}
	s.Alarms.Raise(AlarmUnreadable, "", strings.Join(slices.Sorted(maps.Values(s.problems)), "; "))
}

// read returns the file's rows, each as a JSON object, by their key, and the file's hash. Its error quotes no cell.
func (c *CSV) read() (rows map[string][]json.RawMessage, hash string, err error) {
	fail := func(cause error) (map[string][]json.RawMessage, string, error) {
		return nil, "", &config.Error{File: c.Shown, Code: config.CodeInvalid, Message: cause.Error()}
	}
	file, err := os.Open(c.Path)
	if err != nil {
		return fail(errors.Unwrap(err))
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() == 0 || info.Size() > maxTable {
		return fail(fmt.Errorf("a lookup table has a header, and at most %d MiB", maxTable>>20))
	}
	csv := formats.Named("csv").With(format.Options{Values: c.Options})
	sum := sha256.New()
	rows = map[string][]json.RawMessage{}
	for message, err := range csv.Split(io.TeeReader(file, sum), 0, nil) {
		if err != nil {
			return fail(err)
		}
		row := csv.AsJSON(message)
		key := gjson.GetBytes(row, gjson.Escape(c.Key))
		if !key.Exists() {
			return fail(fmt.Errorf("its header has no column %q: mend `key`, or set `delimiter`", c.Key))
		}
		if text := strings.TrimSpace(key.String()); text != "" {
			rows[text] = append(rows[text], row)
		}
	}
	return rows, hex.EncodeToString(sum.Sum(nil)), nil
}
