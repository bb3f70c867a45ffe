// Package alarm owns the problems that stand until their cause is mended.
package alarm

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

// Set is the alarms that are raised as things happen. Package status works out the rest from the store.
type Set struct {
	Logger *slog.Logger
	Now    func() time.Time

	mu       sync.Mutex
	standing map[subject]Alarm
	// raised is those that were raised since the last TakeRaised.
	raised map[subject]Alarm
}

type subject struct{ code, channel, destination string }

// Raise sets an alarm or, with no message, clears it. It logs only a change.
func (s *Set) Raise(code, channel, message string) { s.RaiseFor(code, channel, "", message) }

// RaiseFor is Raise for one destination, whose alarm another destination of the channel cannot end.
func (s *Set) RaiseFor(code, channel, destination, message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := subject{code, channel, destination}
	old, stands := s.standing[key]
	switch {
	case message == "" && stands:
		delete(s.standing, key)
		s.Logger.Info("alarm cleared", "code", code, "channel", channel)
	case message != "" && message != old.Message:
		if s.standing == nil {
			s.standing, s.raised = map[subject]Alarm{}, map[subject]Alarm{}
		}
		s.standing[key] = Alarm{
			Code:        code,
			Channel:     channel,
			Destination: destination,
			Message:     message,
			Since:       cmp.Or(old.Since, s.Now()),
		}
		s.raised[key] = s.standing[key]
		s.Logger.Error("alarm", "code", code, "channel", channel, "cause", message)
	}
}

// Clear ends an alarm, if it stands.
func (s *Set) Clear(code, channel string) { s.Raise(code, channel, "") }

// Withdraw ends an alarm whose source or destination was closed. Nobody has seen its cause mended.
func (s *Set) Withdraw(code, channel, destination string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := subject{code, channel, destination}
	if _, stands := s.standing[key]; stands {
		delete(s.standing, key)
		s.Logger.Info("alarm withdrawn", "code", code, "channel", channel, "cause", "what raised it is no longer running")
	}
}

// List returns the alarms that stand, in no order.
func (s *Set) List() []Alarm {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.standing))
}

// TakeRaised returns the alarms that stand, and those that have come and gone since the last call.
func (s *Set) TakeRaised() []Alarm {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.raised, s.standing)
	defer clear(s.raised)
	return slices.Collect(maps.Values(s.raised))
}
