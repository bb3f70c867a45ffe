package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"ebb/engine/config"
)

// restoreOwner gives what root has just made in a service's store and archives to
// the user who owns those folders, whose engine could otherwise not open it.
func (a *app) restoreOwner(since time.Time) {
	if os.Geteuid() != 0 {
		return
	}
	store := filepath.Join(a.dir, ".ebb")
	info, err := os.Stat(store)
	if err != nil || ownerOf(info).Uid == 0 {
		return
	}
	folders := []string{store}
	if p, err := config.Load(a.dir); err == nil && p.Archive != nil && p.Archive.Connection == "" {
		folders = append(folders, p.Archive.Dir)
	}
	since = since.Add(-2 * time.Second) // a file system's clock can be coarser than the process's
	for _, folder := range folders {
		if err := chownNew(folder, ownerOf(info), since); err != nil && !errors.Is(err, fs.ErrNotExist) {
			a.logger().Warn("some files may still belong to root; run commands as the project's owner", "error", err)
		}
	}
}

func ownerOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

// chownNew gives the owner each of root's files in the folder that has changed since the time.
// It touches only a folder that is the owner's already, and follows no link out of it.
func chownNew(folder string, owner *syscall.Stat_t, since time.Time) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	if info, err := root.Stat("."); err != nil || ownerOf(info).Uid != owner.Uid {
		return err
	}
	return fs.WalkDir(root.FS(), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := root.Lstat(path)
		if err != nil {
			return err
		}
		stat := ownerOf(info)
		hardLinked := !info.IsDir() && stat.Nlink > 1
		if stat.Uid != 0 || info.ModTime().Before(since) || hardLinked {
			return nil
		}
		return root.Lchown(path, int(owner.Uid), int(owner.Gid))
	})
}
