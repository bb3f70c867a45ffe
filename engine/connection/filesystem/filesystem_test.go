package filesystem_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"ebb/archive"
	"ebb/engine/connection/filesystem"
	"ebb/engine/connection/servertest"
	ct "ebb/engine/connector/connectortest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func text(name, body string) filesystem.NewFile {
	return filesystem.NewFile{Name: name, Size: int64(len(body)), Body: strings.NewReader(body)}
}

func walk(t *testing.T, s filesystem.Server, dir string) (names []string) {
	t.Helper()
	check(t, s.Walk(t.Context(), dir, func(f filesystem.Info) error {
		names = append(names, f.Name)
		return nil
	}))
	slices.Sort(names)
	return names
}

func checkContract(t *testing.T, remote filesystem.Remote, dir string, kill func()) {
	ctx, s := t.Context(), ct.Must(remote.Open())
	defer s.Close()
	const odd = "Tern, Äda+1 %2F&?.hl7"
	large := strings.Repeat("0123456789abcdef", 1<<20+1)
	check(t, s.MkdirAll(ctx, dir+"/sub"))
	check(t, s.Write(ctx, dir+"/sub", []filesystem.NewFile{text("deep", "d")}))
	check(t, s.Write(ctx, dir, []filesystem.NewFile{text(".a", "an older and longer one"), text("b", "second")}))
	check(t, s.Write(ctx, dir, []filesystem.NewFile{text(".a", "first"), {Name: "large", Size: -1, Body: strings.NewReader(large)}}))
	if err := s.Rename(ctx, dir+"/.a", dir+"/b"); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a rename onto a file gave %v", err)
	}
	check(t, s.Rename(ctx, dir+"/.a", dir+"/"+odd))
	if err := s.Rename(ctx, dir+"/.a", dir+"/"+odd); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a second rename gave %v", err)
	}
	check(t, s.Sync(ctx, dir))

	want := map[string]string{odd: "first", "b": "second", "large": large}
	listed := ct.Must(s.List(ctx, dir))
	if len(listed) != len(want) {
		t.Fatalf("listed %v", listed)
	}
	for _, info := range listed {
		f := ct.Must(s.Open(ctx, dir+"/"+info.Name))
		whole := string(ct.Must(io.ReadAll(f)))
		ct.Must(f.Seek(-2, io.SeekEnd))
		if end := string(ct.Must(io.ReadAll(f))); whole != want[info.Name] || end != whole[len(whole)-2:] {
			t.Errorf("%s reads as %.20q, ending %q", info.Name, whole, end)
		}
		if !ct.Must(f.Info()).Same(info) || !ct.Must(s.Stat(ctx, dir+"/"+info.Name)).Same(info) {
			t.Errorf("%s seems to have changed", info.Name)
		}
		check(t, f.Close())
	}
	if _, err := s.Stat(ctx, dir+"/sub"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a folder passed for a file: %v", err)
	}
	check(t, s.Erase(ctx, []string{dir + "/" + odd, dir + "/absent"}))
	if names := walk(t, s, dir); !slices.Equal(names, []string{"b", "large", "sub/deep"}) || walk(t, s, dir+"/absent") != nil {
		t.Errorf("walked %q", names)
	}

	many := make([]filesystem.NewFile, 1010)
	for i := range many {
		many[i] = text(fmt.Sprint(i), "x")
	}
	check(t, s.Write(ctx, dir+"/sub", many))
	if n := len(ct.Must(s.List(ctx, dir+"/sub"))); n != len(many)+1 {
		t.Errorf("listed %d files of %d", n, len(many)+1)
	}

	f := ct.Must(s.Open(ctx, dir+"/large"))
	defer f.Close()
	kill()
	_, cut := io.ReadAll(f)
	_, away := s.Stat(ctx, dir+"/"+odd)
	for _, err := range []error{cut, away} {
		if !filesystem.IsOutage(err) || errors.Is(err, io.ErrUnexpectedEOF) || strings.Contains(err.Error(), "Tern") {
			t.Errorf("a server that is gone gave %v", err)
		}
	}
}

func TestSFTP(t *testing.T) {
	t.Parallel()
	server := servertest.NewSFTP(t)
	checkContract(t, server.Settings(), t.TempDir(), server.Kill)
}

func TestS3(t *testing.T) {
	t.Parallel()
	bucket := servertest.NewS3(t).NewBucket("media", servertest.Plain)
	checkContract(t, bucket.Settings(), "/in", bucket.Kill)
}

func TestEraseTakesOldVersionsUnlessTheyAreLocked(t *testing.T) {
	t.Parallel()
	bucket := servertest.NewS3(t).NewBucket("media", servertest.Lockable)
	s := ct.Must(bucket.Settings().Open())
	for _, key := range []string{"in/a", "in/a", "in/ab", "in/hidden", "in/locked"} {
		bucket.Put(key, "text")
	}
	bucket.Lock("in/locked", true)
	check(t, bucket.Client.RemoveObject(t.Context(), bucket.Name, "in/hidden", minio.RemoveObjectOptions{}))
	if names := walk(t, s, "in"); !slices.Equal(names, []string{"a", "ab", "hidden", "locked"}) {
		t.Errorf("walked %q", names)
	}
	check(t, s.Erase(t.Context(), []string{"in/a", "in/hidden"}))
	if err := s.Erase(t.Context(), []string{"in/locked"}); !errors.Is(err, archive.ErrLocked) || !strings.Contains(err.Error(), "Object Lock") {
		t.Errorf("erasing a locked file gave %v", err)
	}
	if left := bucket.Versions("in/"); !slices.Equal(left, []string{"in/ab", "in/locked"}) {
		t.Errorf("%q are left", left)
	}
}
