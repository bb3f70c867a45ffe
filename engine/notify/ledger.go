package notify

import (
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"ebb/engine/alarm"
)

// The states of a Notice.
const (
	Raised = "raised"
	Ended  = "ended"
)

// Notice says that an alarm was raised, or has ended. Like the alarm, it holds no content and no identifier.
type Notice struct {
	// ID is the same for an alarm's raising and its end, and for any repeat of either.
	ID          string    `json:"id"`
	State       string    `json:"state"`
	Code        string    `json:"code"`
	Channel     string    `json:"channel"`
	Destination string    `json:"destination,omitempty"`
	Message     string    `json:"message"`
	Hint        string    `json:"hint,omitempty"`
	At          time.Time `json:"at"`
	// Text is all of that in one line, for a chat or a subject.
	Text string `json:"text"`
}

const (
	// endAfter is how long an alarm must be gone before it has ended, since a reload clears some and raises them again.
	endAfter = 1500 * time.Millisecond
	// endAfterStart replaces endAfter for an alarm that was raised before a restart, and not since. It is longer than
	// a destination's default timeout, so that a failure which still holds has time to show again.
	endAfterStart = 40 * time.Second
	// maxUnsent bounds what waits for a target that is down. The oldest notices of alarms that have ended are dropped.
	maxUnsent = 500
)

// ledger is the alarms that one target knows of, and the notices that it has yet to get. It is stored as JSON.
type ledger struct {
	Standing []standing `json:"standing"`
	Unsent   []Notice   `json:"unsent"`
}

// standing is an alarm whose raising has been put in Unsent, and whose end has not.
type standing struct {
	Notice
	// Derived is set if the alarm is worked out from the store.
	Derived bool `json:"derived"`

	seenThisRun bool
	goneSince   time.Time
}

// snapshot is the alarms at one time.
type snapshot struct {
	at              time.Time
	raised, derived []alarm.Alarm
	// complete is false if the store could not be read, so that a derived alarm may be missing and still stand.
	complete bool
}

// update queues a notice for each alarm that is new or has ended, and reports whether there was any.
func (l *ledger) update(seen snapshot) (changed bool) {
	for i := range l.Standing {
		if s := &l.Standing[i]; s.goneSince.IsZero() {
			s.goneSince = seen.at
		}
	}
	for i, a := range slices.Concat(seen.raised, seen.derived) {
		at := slices.IndexFunc(l.Standing, func(s standing) bool {
			return s.Code == a.Code && s.Channel == a.Channel && s.Destination == a.Destination
		})
		if at < 0 {
			notice := Notice{
				ID:          rand.Text(),
				Code:        a.Code,
				Channel:     a.Channel,
				Destination: a.Destination,
				Message:     a.Message,
				Hint:        a.Hint,
			}
			l.queue(notice, Raised, seen.at)
			at = len(l.Standing)
			changed = true
			l.Standing = append(l.Standing, standing{Notice: notice, Derived: i >= len(seen.raised)})
		}
		l.Standing[at].seenThisRun, l.Standing[at].goneSince = true, time.Time{}
	}
	l.Standing = slices.DeleteFunc(l.Standing, func(s standing) bool {
		if !s.endedBy(seen) {
			return false
		}
		s.Hint = ""
		changed = true
		l.queue(s.Notice, Ended, seen.at)
		return true
	})
	l.trim()
	return changed
}

func (s *standing) endedBy(seen snapshot) bool {
	switch gone := seen.at.Sub(s.goneSince); {
	case s.goneSince.IsZero(), s.Derived && !seen.complete:
		return false
	case s.Derived || s.seenThisRun:
		return gone >= endAfter
	default:
		return gone >= endAfterStart
	}
}

func (l *ledger) queue(n Notice, state string, at time.Time) {
	subject := n.Code
	if n.Channel != "" {
		subject += " on " + n.Channel
	}
	n.State, n.At = state, at.UTC().Truncate(time.Millisecond)
	n.Text = fmt.Sprintf("Ebb alarm %s: %s: %s", state, subject, n.Message)
	l.Unsent = append(l.Unsent, n)
}

// trim drops both notices of alarms that came and went while the target was down, oldest first.
// It leaves the first notice, which may be on its way.
func (l *ledger) trim() {
	for i := 1; len(l.Unsent) > maxUnsent && i < len(l.Unsent); {
		id := l.Unsent[i].ID
		sameAlarm := func(n Notice) bool { return n.ID == id }
		if slices.ContainsFunc(l.Unsent[i+1:], sameAlarm) {
			l.Unsent = slices.DeleteFunc(l.Unsent, sameAlarm)
		} else {
			i++
		}
	}
}
