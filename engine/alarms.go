package engine

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ebb/engine/admin"
	"ebb/eventlog/disk"
)

// The engine's alarms. Connectors have some of their own.
const (
	alarmConfig     = "config-invalid"
	alarmClock      = "clock-jumped"
	alarmSweep      = "retention-skipped"
	alarmOrphaned   = "channel-removed"
	alarmUnclocked  = "retention-field-unreadable"
	alarmBacklog    = "backlog-age"
	alarmBlocked    = "queue-blocked"
	alarmNoOutlet   = "destination-removed"
	alarmFailed     = "messages-failed"
	alarmDelivery   = "delivery-stalled"
	alarmSource     = "source-down"
	alarmForward    = "forwarder-failing"
	alarmDiskFull   = "disk-full"
	alarmStore      = "store-failing"
	alarmKeyMissing = "key-missing"
	alarmTornTail   = "log-torn-tail"
	alarmUpkeep     = "upkeep-failing"
)

// alarms is the alarms that are raised as things happen. Status works out the rest from the store.
type alarms struct {
	mu       sync.Mutex
	standing map[[2]string]admin.Alarm
}

// raise sets an alarm, or with no message clears it. It logs only a change.
func (e *Engine) raise(code, channel, message string) {
	a, key := &e.alarms, [2]string{code, channel}
	a.mu.Lock()
	defer a.mu.Unlock()
	old, stands := a.standing[key]
	switch {
	case message == "" && stands:
		delete(a.standing, key)
		e.Log.Info("alarm cleared", "code", code, "channel", channel)
	case message != "" && message != old.Message:
		if a.standing == nil {
			a.standing = map[[2]string]admin.Alarm{}
		}
		a.standing[key] = admin.Alarm{Code: code, Channel: channel, Message: message, Since: cmp.Or(old.Since, e.Now())}
		e.Log.Error("alarm", "code", code, "channel", channel, "cause", message)
	}
}

func (a *alarms) list() []admin.Alarm {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Values(a.standing))
}

// space is the free disk, read a few times a second and counted down between.
type space struct{ free, readAt atomic.Int64 }

var processStart = time.Now()

// hasRoom reports whether size more bytes leave the reserve untouched. The
// reserve is what lets sweeps, purges and audited reads go on with a full disk.
func (e *Engine) hasRoom(size int) bool {
	s, now := &e.space, int64(time.Since(processStart))
	if at := s.readAt.Load(); at == 0 || now-at > int64(100*time.Millisecond) {
		if free, err := disk.Free(e.opened.DataDir); err == nil {
			s.free.Store(free)
			s.readAt.Store(now)
		}
	}
	if s.free.Add(-int64(size)) < e.project().Limits.DiskReserve {
		s.free.Add(int64(size))
		return false
	}
	return true
}
