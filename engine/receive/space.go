package receive

import (
	"sync/atomic"
	"time"

	"ebb/eventlog/disk"
)

// space is the free disk, read a few times a second and counted down between.
type space struct{ free, readAt atomic.Int64 }

var processStart = time.Now()

// hasRoom reports whether size more bytes leave the reserve untouched. The
// reserve is what lets sweeps, purges and audited reads go on with a full disk.
func (r *Receiver) hasRoom(size int) bool {
	s := &r.space
	now := int64(time.Since(processStart))
	if at := s.readAt.Load(); at == 0 || now-at > int64(100*time.Millisecond) {
		if free, err := disk.Free(r.Settings.Current().DataDir); err == nil {
			s.free.Store(free)
			s.readAt.Store(now)
		}
	}
	if s.free.Add(-int64(size)) < r.Settings.Current().Limits.DiskReserve {
		s.free.Add(int64(size))
		return false
	}
	return true
}
