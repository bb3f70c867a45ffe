package place

import (
	"context"
	"crypto/rand"

	"ebb/archive"
	"ebb/engine/alarm"
	"ebb/engine/fault"
	"ebb/engine/project"
)

// A node with an archive folder of its own would leave copies that no other
// node's purge reaches. So the first active node puts a marker in the folder and
// records its name on the cluster, and every node must find it there.

// FindMarker returns an error if a mark is recorded and this node does not see it.
func (a *Archives) FindMarker(ctx context.Context, p *project.Settings) error {
	if p.Archive == nil || a.Log.Lost() == nil {
		return nil
	}
	if a.marker.Load() == nil {
		name, err := a.Log.ArchiveMark(ctx)
		if name == "" {
			return err
		}
		a.marker.Store(&name)
	}
	marker, err := p.ArchiveStore().Open(ctx, *a.marker.Load())
	if err != nil {
		return fault.Errorf(fault.Refused, alarm.ArchiveNotShared,
			"this node does not see the archive folder that the others use: %v", err).
			WithHint("mount that folder at archive.dir; if every node now has a new one, make an empty file " + p.ArchiveStore().Locate(*a.marker.Load()))
	}
	return marker.Close()
}

// WatchMarker keeps the alarm current and, on the active node, makes the mark if there is none.
func (a *Archives) WatchMarker(ctx context.Context, p *project.Settings) {
	if a.Log.Lost() == nil {
		return
	}
	err := a.FindMarker(ctx, p)
	if err == nil && p.Archive != nil && a.marker.Load() == nil && !a.Log.Standby() {
		name := ".ebb-shared-" + rand.Text()
		err = archive.Put(ctx, p.ArchiveStore(), name, []byte("Every node of this engine must see this file.\n"))
		if err == nil {
			err = a.Log.SetArchiveMark(ctx, name)
		}
	}
	if err == nil {
		a.Alarms.Raise(alarm.ArchiveNotShared, "", "")
	} else if ctx.Err() == nil && !fault.IsOutage(fault.Explain(err)) {
		a.Alarms.Raise(alarm.ArchiveNotShared, "", err.Error())
	}
}
