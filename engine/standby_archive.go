package engine

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"

	"ebb/engine/admin"
	"ebb/eventlog/disk"
)

// A node with an archive folder of its own would leave copies that no other
// node's purge reaches. So the first active node puts a mark in the folder and
// records its name on the cluster, and every node must find it there.

const alarmArchiveFolder = "archive-not-shared"

// findArchiveMark returns an error if a mark is recorded and this node does not see it.
func (e *Engine) findArchiveMark(ctx context.Context, p *project) error {
	if p.Archive == nil || e.log.Lost() == nil {
		return nil
	}
	if e.archiveMark.Load() == nil {
		name, err := e.log.ArchiveMark(ctx)
		if name == "" {
			return err
		}
		e.archiveMark.Store(&name)
	}
	path := filepath.Join(p.Archive.Dir, *e.archiveMark.Load())
	if _, err := os.Stat(path); err != nil {
		return admin.Errorf(admin.Refused, alarmArchiveFolder, "this node does not see the archive folder that the others use: %v", err).
			WithHint("mount that folder at archive.dir; if every node now has a new one, make an empty file " + path)
	}
	return nil
}

// watchArchiveMark keeps the alarm current and, on the active node, makes the mark if there is none.
func (e *Engine) watchArchiveMark(ctx context.Context, p *project) {
	if e.log.Lost() == nil {
		return
	}
	err := e.findArchiveMark(ctx, p)
	if err == nil && p.Archive != nil && e.archiveMark.Load() == nil && !e.log.Standby() {
		name := ".ebb-shared-" + rand.Text()
		if err = disk.MkdirAll(p.Archive.Dir, 0o700); err == nil {
			err = disk.Replace(filepath.Join(p.Archive.Dir, name), []byte("Every node of this engine must see this file.\n"))
		}
		if err == nil {
			err = e.log.SetArchiveMark(ctx, name)
		}
	}
	if err == nil {
		e.raise(alarmArchiveFolder, "", "")
	} else if ctx.Err() == nil && !isOutage(explain(err)) {
		e.raise(alarmArchiveFolder, "", err.Error())
	}
}
