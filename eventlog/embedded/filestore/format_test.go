package filestore_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ebb/eventlog/backend"
	"ebb/eventlog/embedded"
	"ebb/eventlog/embedded/filestore"
	"ebb/eventlog/logtest"
	"ebb/internal/testport"
)

// If this fails after an upgrade of nats-server, its private files have changed: read its filestore.go again.
func TestTheServerStillWritesTheFilesThatAreReadHere(t *testing.T) {
	must := logtest.Must
	options := logtest.Options(t)
	l, _ := logtest.Resume(t, options)
	store := l.Node.(*embedded.Store)
	record := func(seq uint64) []byte { return logtest.Noise(1<<20 + int(seq)) }
	for seq := range uint64(16) {
		must(t, store.Append(backend.Audit, backend.AuditPrefix+"view", seq+1, record(seq+1)))
	}
	logins := []backend.Login{{Name: "siem", Password: "pw"}}
	must(t, l.Serve(backend.Subscribers{Host: "127.0.0.1", Port: testport.Free(), Logins: logins}))
	stream := filestore.New(filepath.Join(options.Dir, embedded.LogDir), "EBB", backend.Audit)
	cut, err := stream.NextCut(0)
	must(t, errors.Join(err, store.Purge(backend.Audit, cut), l.Close()))
	stream.Forget()
	defer stream.Forget()

	var files []string
	must(t, fs.WalkDir(os.DirFS(stream.Dir()), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(path, "obs/siem/") {
			files = append(files, path)
		}
		return err
	}))
	if want := []string{"meta.inf", "meta.sum", "msgs/2.blk", "msgs/3.blk", "msgs/index.db"}; !slices.Equal(files, want) {
		t.Errorf("the files are %v, want %v", files, want)
	}
	if !stream.HasConsumer("siem") || stream.HasConsumer("other") {
		t.Error("the consumers are not where they were")
	}
	must(t, stream.CheckDescription())

	next := cut
	must(t, stream.ScanTolerant(func(damage error) { t.Error(damage) }, func(seq uint64, data []byte) error {
		part := make([]byte, 100)
		must(t, stream.ReadAt(seq, part, 7))
		if seq != next || !bytes.Equal(data, record(seq)) || !bytes.Equal(part, data[7:107]) {
			t.Errorf("record %d is not record %d as it was written", seq, next)
		}
		next++
		return nil
	}))
	if cut != 8 || next != 17 {
		t.Errorf("read records %d to %d, want 8 to 16", cut, next-1)
	}

	// Verify passes over an old block only if it understands index.db and the stream's description.
	old := filepath.Join(stream.Dir(), "msgs/2.blk")
	data, err := os.ReadFile(old)
	must(t, err)
	data[len(data)/2] ^= 1
	must(t, os.WriteFile(old, data, 0o600))
	time.Sleep(200 * time.Millisecond) // until the block has left the duplicate window
	if last, _, err := stream.Verify(time.Now()); err != nil || last != 16 {
		t.Errorf("index.db is not understood: last record %d, %v", last, err)
	}
	if _, _, err := stream.Verify(time.Time{}); err == nil {
		t.Error("a changed bit passes the checksum")
	}
}
