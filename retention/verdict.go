package retention

import "time"

// Verdict is what becomes of a message that a sweep looks at.
type Verdict int

const (
	// NotDue means that the rule asks for nothing yet.
	NotDue Verdict = iota
	// Goes means that the step is taken.
	Goes
	// Held means that the step is due, but a hold keeps the message.
	Held
	// Referenced means that the step is due, but a record that stays refers to the message.
	Referenced
)

// Keepers says what, besides its rule, keeps a message. Answers can be costly,
// so Due asks only about a message whose period has passed.
type Keepers interface {
	Held() (bool, error)
	// Referenced reports whether a record that is still kept at that time refers to the message.
	Referenced(at time.Time) (bool, error)
}

// Due decides what a sweep at now does to a message. The sweep, its dry run,
// the forecast, the policy and a message's own expiry all ask it, and so agree.
// With an error the verdict never lets the message go.
func Due(rule Rule, m Message, keepers Keepers, now time.Time) (Step, Verdict, error) {
	step := rule.Due(m, now)
	if step == Keep {
		return Keep, NotDue, nil
	}
	if held, err := keepers.Held(); held || err != nil {
		return step, Held, err
	}
	if referenced, err := keepers.Referenced(now); referenced || err != nil {
		return step, Referenced, err
	}
	return step, Goes, nil
}

// Deletes reports whether the step removes the message's row.
func (s Step) Deletes() bool { return s == DeleteRow || s == DeleteFailed }

// Outlook is what a rule has in store for a message, if nothing else keeps it.
type Outlook struct {
	// Content and Row are the times after which each goes. Content is zero if it goes with the row.
	Content, Row time.Time
	// Kept says why Row is zero.
	Kept string
	// OverdueSince is when the first step fell due, if it has. A pending
	// message is overdue once it would have gone, had it been done on arrival.
	OverdueSince time.Time
}

// Outlook foretells a message that was received at the given time.
func (r Rule) Outlook(m Message, received, now time.Time) (o Outlook) {
	rowOnly := r
	if step, when, _ := r.Next(m); step == DropContent {
		o.Content = when
		rowOnly.Content = 0
	}
	_, o.Row, o.Kept = rowOnly.Next(m)
	if m.Status == Pending {
		m.Status = Delivered
		m.LastActive = received
		m.Superseded = false
	}
	if r.Due(m, now) != Keep {
		_, o.OverdueSince, _ = r.Next(m)
	}
	return o
}
