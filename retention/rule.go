package retention

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

// Rule is a `retention:` setting. As written, unset parts are zero; Inherit
// gives the rule in force.
type Rule struct {
	// Block is set when the rule is written out, in the project or the
	// channel. The shorthand sets Metadata alone. Only SweepBasic tells them apart.
	Block bool `json:"block,omitempty"`
	// KeepsEmptied keeps a row whose content was dropped, as the shorthand did
	// in data folder format 1. No file can set it.
	KeepsEmptied bool `json:"keepsEmptied,omitempty"`

	// The clocks that run from a message's last activity.
	Content  Period `json:"content,omitempty"`
	Metadata Period `json:"metadata,omitempty"`
	Failed   Period `json:"failed,omitempty"`

	// Field names a datetime field that takes the metadata clock's place: the
	// row goes After that time, or at it if After is unset.
	Field string `json:"field,omitempty"`
	After Period `json:"after,omitempty"`
	// Hold names a bool field that keeps a message while it is true. The store applies it.
	Hold string `json:"hold,omitempty"`
	// Tenants replaces Metadata, or After, for the tenants it names.
	Tenants map[string]Period `json:"tenants,omitempty"`
}

// Inherit gives the rule in force for a channel: what it sets, then what the
// project sets, then 30 days. A field rule takes neither the content nor the
// metadata clock, nor the tenants' periods that replace the latter. A channel
// that keeps its messages forever takes no clock at all.
func Inherit(project, channel Rule) Rule {
	r := channel
	r.Block = project.Block || channel.Block
	r.Hold = cmp.Or(channel.Hold, project.Hold)
	if channel.Metadata == Forever || channel.After == Forever {
		project = Rule{Field: project.Field}
	}
	r.Failed = cmp.Or(channel.Failed, project.Failed)
	if channel.Field != "" {
		return r
	}
	r.Content = cmp.Or(channel.Content, project.Content)
	if project.Field != "" && channel.Metadata == 0 {
		r.Field = project.Field
		r.After = cmp.Or(channel.After, project.After)
		r.Metadata = project.Metadata
	} else {
		r.Metadata = cmp.Or(channel.Metadata, project.Metadata, DefaultPeriod)
	}
	if len(project.Tenants) > 0 && r.Field == project.Field {
		r.Tenants = maps.Clone(project.Tenants)
		maps.Copy(r.Tenants, channel.Tenants)
	}
	return r
}

// Shortens reports whether the rule could let anything go sooner than another did.
func (r Rule) Shortens(before Rule) bool {
	for _, tenant := range slices.Concat([]string{""}, slices.Collect(maps.Keys(r.Tenants)), slices.Collect(maps.Keys(before.Tenants))) {
		now, then := r.period(tenant), before.period(tenant)
		if now < then || now != Forever && r.Field != before.Field {
			return true
		}
		if before.Field != "" {
			then = Forever // the field may name any time
		}
		if r.Content.Finite() && r.Content < min(cmp.Or(before.Content, Forever), then) {
			return true
		}
	}
	return cmp.Or(r.Failed, Forever) < cmp.Or(before.Failed, Forever) || before.Hold != "" && r.Hold != before.Hold
}

// RuleError is a fault in a rule.
type RuleError struct {
	// Key is the setting at fault, such as "metadata".
	Key     string
	Message string
}

func (e *RuleError) Error() string { return e.Message }

// Validate checks a rule in force. Its error is a *RuleError.
func (r Rule) Validate() error {
	fault := func(key, format string, args ...any) error {
		return &RuleError{Key: key, Message: fmt.Sprintf(format, args...)}
	}
	for key, p := range r.Periods() {
		if !p.Valid() {
			return fault(key, "%s %s", key, periodBounds)
		}
	}
	switch {
	case r.Field == "" && r.After != 0:
		return fault("after", "after needs a field to count from: add field, or use metadata to count from the last activity")
	case r.Field != "" && r.Metadata != 0:
		return fault("metadata", "field and metadata both say when a row goes: remove metadata, and give the period as after")
	case r.Field != "" && r.After == 0 && len(r.Tenants) > 0:
		return fault("tenants",
			"tenants has no period to replace, since without after the field is the expiry time: add after, or remove tenants")
	case r.Field == "" && r.period("") < r.Content:
		return fault("metadata", "metadata (%s) is shorter than content (%s), and a row must outlive its content: raise metadata or lower content",
			r.period(""), r.Content)
	}
	if _, ok := r.Tenants[""]; ok {
		return fault("tenants", "a tenant's name is empty: name it, or remove it")
	}
	return nil
}

// Periods yields each period that is set with its key, such as "content" or
// "tenants.acme", in a fixed order.
func (r Rule) Periods() iter.Seq2[string, Period] {
	return func(yield func(string, Period) bool) {
		keys := [...]string{"content", "metadata", "failed", "after"}
		for i, p := range [...]Period{r.Content, r.Metadata, r.Failed, r.After} {
			if p != 0 && !yield(keys[i], p) {
				return
			}
		}
		for _, name := range slices.Sorted(maps.Keys(r.Tenants)) {
			if !yield("tenants."+name, r.Tenants[name]) {
				return
			}
		}
	}
}

// String describes the rule for a log line. It counts the tenants with a
// period of their own, since a tenant's name can be an identifier.
func (r Rule) String() string {
	var parts []string
	add := func(key, value string) {
		if value != "" {
			parts = append(parts, key+"="+value)
		}
	}
	add("content", r.Content.String())
	if r.Field == "" {
		add("metadata", r.period("").String())
	}
	add("field", r.Field)
	add("after", r.After.String())
	add("failed", r.Failed.String())
	add("hold", r.Hold)
	if len(r.Tenants) > 0 {
		add("tenants", fmt.Sprint(len(r.Tenants)))
	}
	return strings.Join(parts, " ")
}

// period is how long a done message's row is kept. It is unset only where the
// field is the expiry time.
func (r Rule) period(tenant string) Period {
	if p := r.Tenants[tenant]; p != 0 && tenant != "" {
		return p
	}
	if r.Field != "" {
		return r.After
	}
	return cmp.Or(r.Metadata, DefaultPeriod)
}
