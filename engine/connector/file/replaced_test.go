package file

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"ebb/engine/connection/servertest"
	"ebb/engine/connector"
	ct "ebb/engine/connector/connectortest"
)

// readOnly refuses removals as a folder of mode 555 does, which would not stop a test that runs as root.
type readOnly struct{ FileSystem }

func (readOnly) Remove(context.Context, string) error { return fs.ErrPermission }

func TestAFileThatWasReadEarlierIsKnownByItsContent(t *testing.T) {
	t.Parallel()
	long := numbered(batchMessages + 2)
	otherStart := slices.Concat([]string{ct.Message("x")}, long[1:])
	otherEnd := slices.Concat(long[:len(long)-1], []string{ct.Message("xyz")})
	one, two := []string{ct.Message("1")}, []string{ct.Message("2")}
	fewer := []string{ct.Message("1", "NTE|"+string(make([]byte, len(two[0])-5)))}
	for where, remote := range map[string]Remote{"local": nil, "sftp": servertest.NewSFTP(t).Settings()} {
		for name, c := range map[string]struct {
			stop, restart       bool
			first, second, want []string
		}{
			"not removed":              {false, false, one, two, slices.Concat(one, two)},
			"not removed, the same":    {false, false, one, one, one},
			"not removed, restarted":   {false, true, one, two, slices.Concat(one, two)},
			"restarted, the same":      {false, true, long, long, long},
			"restarted, fewer":         {false, true, slices.Concat(one, two), fewer, slices.Concat(one, two, fewer)},
			"partly read":              {true, true, long, otherStart, slices.Concat(long[:batchMessages], otherStart)},
			"partly read, another end": {true, true, long, otherEnd, otherEnd},
		} {
			t.Run(where+"/"+name, func(t *testing.T) {
				var r ct.Receiver
				dir, modified := t.TempDir(), time.Now().Add(-time.Hour)
				write := func(messages []string) {
					put(t, dir, "r.hl7", messages...)
					check(t, os.Chtimes(filepath.Join(dir, "r.hl7"), modified, modified))
				}
				start := func() *Source {
					return ct.Must(openSource(SourceSettings{Remote: remote, Dir: dir}, r.Options("hl7", 1000)))
				}
				write(c.first)
				s := start()
				writable := s.fs
				s.fs = readOnly{writable}
				if c.stop {
					r.After = func(connector.Batch) error { return errStopped }
				}
				if err := s.Drain(t.Context()); (err != nil) != c.stop {
					t.Fatal(err)
				}
				write(c.second)
				s.fs, r.After = writable, nil
				if c.restart {
					s = start()
				}
				ct.Eventually(t, "the file goes", func() bool { return s.Drain(t.Context()) == nil && len(contents(dir)) == 0 })
				r.Want(t, c.want...)
				if r.Cursors() != 0 {
					t.Errorf("%d cursors are left", r.Cursors())
				}
			})
		}
	}
}
