package search

import (
	"regexp"
	"strings"
	"time"

	"ebb/engine/fault"
	"ebb/eventlog/audit"
)

// Unsearched names what a selector could not look into.
type Unsearched struct {
	Channel string       `json:"channel"`
	File    string       `json:"file,omitempty" doc:"An archive that could not be read."`
	Kind    string       `json:"kind,omitempty" doc:"Set if channel names another kind of place, such as a table."`
	Count   int          `json:"count"`
	IDs     audit.Ranges `json:"ids,omitempty"`
	Cause   string       `json:"cause"`
}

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
			return fault.Errorf(fault.Refused, "reason-has-identifier", "the reason repeats the value of %s, and a reason stays in the audit log", m.Field).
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

// Archived is what the archives have of the messages that a query picks.
type Archived struct {
	// Messages counts them by channel, each once.
	Messages map[string]int
	// Rows is the part of those that is tables' rows.
	Rows int
	// Files counts the archives that have any, and Oldest is when the first of those was written.
	Files  int
	Oldest time.Time
	// Holds has the holds that cover any of them.
	Holds map[uint64]bool
	// Gaps is the archives that are missing or cannot be read.
	Gaps []Unsearched
}
