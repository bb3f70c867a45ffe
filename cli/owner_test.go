package cli

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestRootLeavesTheStoreToItsOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	const service = 65534
	dir := t.TempDir()
	run := func(command string) {
		if code := Main([]string{"-C", dir, command}); code != 0 {
			t.Fatalf("ebb %s: exit %d", command, code)
		}
	}
	each := func(do func(path string) error) {
		if err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error { return do(path) }); err != nil {
			t.Fatal(err)
		}
	}
	run("init")
	each(func(path string) error { return os.Lchown(path, service, service) })
	for _, command := range []string{"messages", "rebuild"} {
		run(command)
		each(func(path string) error {
			info, err := os.Lstat(path)
			if err == nil && ownerOf(info).Uid != service {
				t.Errorf("after ebb %s, %s belongs to user %d", command, path, ownerOf(info).Uid)
			}
			return err
		})
	}
}
