package search

import (
	"regexp"
	"strings"

	"ebb/engine/fault"
	"ebb/eventlog/event"
)

// A Selector names what a hold or purge covers. All that is set must match.
type Selector struct {
	Message uint64 `json:"message,omitempty"`
	Channel string `json:"channel,omitempty"`
	Tenant  string `json:"tenant,omitempty"`
	Where   Where  `json:"where,omitempty"`
}

// IsZero reports whether the selector names nothing.
func (s Selector) IsZero() bool {
	return s.Message == 0 && s.Channel == "" && s.Tenant == "" && len(s.Where) == 0
}

func (s Selector) Check() error {
	if s.IsZero() {
		return fault.BadRequest("the selector is empty, and that never means everything").
			WithHint("give one or more of --message, --channel, --tenant and --where")
	}
	return nil
}

const maxReason = 1000

// CheckReason refuses a reason that is missing or too long, or that would put
// one of the selector's where values into the audit log.
func (s Selector) CheckReason(reason string) error {
	if strings.TrimSpace(reason) == "" {
		return fault.BadRequest("a reason is needed").WithHint("give a ticket or case number; it goes into the audit log")
	}
	if len(reason) > maxReason {
		return fault.BadRequest("the reason is over %d bytes", maxReason).WithHint("give a ticket or case number")
	}
	for _, m := range s.Where {
		if repeats(reason, strings.TrimSpace(m.Value)) {
			return fault.Errorf(fault.Refused, "reason-has-identifier",
				"the reason repeats the value of %s, and a reason stays in the audit log", m.Field).
				WithHint("give a ticket or case number in its place")
		}
	}
	return nil
}

// repeats reports whether a text holds a value, in any case. A short one is part
// of many words and numbers by chance, so it counts only where it stands alone.
func repeats(text, value string) bool {
	text, value = strings.ToLower(text), strings.ToLower(value)
	if len(value) >= 4 {
		return strings.Contains(text, value)
	}
	const edge = `[^\pL\pN]`
	return regexp.MustCompile(edge + regexp.QuoteMeta(value) + edge).MatchString(" " + text + " ")
}

// Stored returns the selector as a hold or a purge stores it.
func (s Selector) Stored() event.Selector {
	stored := event.Selector{Message: s.Message, Channel: s.Channel, Tenant: s.Tenant}
	for _, m := range s.Where {
		stored.Where = append(stored.Where, event.Term(m))
	}
	return stored
}
