package connector

import (
	"fmt"
	"sync/atomic"
)

// Oversize is the alarm of a listener that refused a message for its size. The sender still has the
// message, and most keep trying it, so the alarm stands until something gets through.
type Oversize struct {
	Options SourceOptions
	raised  atomic.Bool
}

// Refuse raises the alarm, and returns what to tell the sender.
func (o *Oversize) Refuse() *Refusal {
	r := &Refusal{
		Code:    "too-large",
		Message: fmt.Sprintf("larger than the limit of %d bytes (limits.maxMessage)", o.Options.MaxMessage),
		Hint:    "send less at a time, or raise limits.maxMessage in ebb.yaml",
	}
	o.Options.Log.Warn("refused a message", "cause", r.Message)
	o.Options.Alarm(AlarmOversized, "refused a message "+r.Message+"; "+r.Hint)
	o.raised.Store(true)
	return r
}

// Clear notes that a message was stored.
func (o *Oversize) Clear() {
	if o.raised.Load() && o.raised.Swap(false) {
		o.Options.Alarm(AlarmOversized, "")
	}
}
