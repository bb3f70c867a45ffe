package projections

import "slices"

// topic is what a watcher waits for: a channel's rows, one of its queues, or audit entries.
type topic struct{ channel, destination string }

var auditTopic = topic{}

// Watch returns a channel that is signalled when a flush changes a channel's
// queue for a destination, or with destination "" any of its rows.
func (s *Store) Watch(channel, destination string) (changed <-chan struct{}, stop func()) {
	t, c := topic{channel, destination}, make(chan struct{}, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers[t] = append(s.watchers[t], c)
	return c, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.watchers[t] = slices.DeleteFunc(s.watchers[t], func(other chan struct{}) bool { return other == c })
	}
}

// WatchAudit is Watch for new audit entries.
func (s *Store) WatchAudit() (changed <-chan struct{}, stop func()) { return s.Watch("", "") }

// touched reports whether a change to the totals involved a destination's queue, or with "" any row.
func (t *Totals) touched(destination string) bool {
	_, ok := t.Queued[destination]
	return ok || destination == ""
}
