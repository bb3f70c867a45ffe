package hl7

import (
	"fmt"
	"strings"
	"time"

	"ebb/engine/format"
)

func (c codec) Path(path string, t format.Type) (format.PathReader, error) {
	j, err := parseJoin(path)
	if err != nil {
		return nil, err
	}
	return func(m format.Message, values *format.Collector) {
		message, zone := m.(*Message), c.zone
		if t == format.Datetime {
			zone = message.Zone(zone)
		}
		for r := range message.Repetitions(j[0]) {
			if text := j.read(r, t); text != "" {
				values.Add(normalize(t, text, zone))
			}
		}
	}, nil
}

func (c codec) Normalize(t format.Type, text string) (string, error) {
	return normalize(t, text, c.zone)
}

// normalize drops padding, and reads digits as an HL7 timestamp, never as unix time.
func normalize(t format.Type, text string, zone *time.Location) (string, error) {
	text = withoutPadding(text)
	if t != format.Datetime {
		return t.Normalize(text, zone)
	}
	if text == "" {
		return "", nil
	}
	at, err := format.ParseTimestamp(text, zone)
	if err == nil {
		return format.TimeValue(at)
	}
	if at, ok := format.ParseISO(text, zone); ok {
		return format.TimeValue(at)
	}
	return "", err
}

// withoutPadding drops the blanks around each component, which systems with fields of fixed width add.
func withoutPadding(text string) string {
	if !strings.Contains(text, "^") {
		return strings.TrimSpace(text)
	}
	parts := strings.Split(text, "^")
	for i, part := range parts {
		parts[i] = strings.TrimSpace(part)
	}
	return strings.Join(parts, "^")
}

// join is one HL7 path of a field: one part, or several components of one repetition.
type join []Path

func parseJoin(path string) (join, error) {
	var j join
	for part := range strings.SplitSeq(path, "+") {
		p, err := ParsePath(strings.TrimSpace(part))
		if err != nil {
			return nil, err
		}
		if p.namesDelimiters() {
			return nil, fmt.Errorf("path %q names the delimiters, which are no value", path)
		}
		j = append(j, p)
		if len(j) > 1 && (wholeField(p) != wholeField(j[0]) || p.Component == 0 || j[0].Component == 0) {
			return nil, fmt.Errorf("path %q must join components of one field, like PID.3.1+PID.3.4", path)
		}
	}
	return j, nil
}

func wholeField(p Path) Path {
	p.Component, p.Subcomponent = 0, 0
	return p
}

// read returns the parts joined with ^, or "" if all are empty.
func (j join) read(r Repetition, t format.Type) string {
	if len(j) == 1 {
		p := j[0]
		if t == format.Datetime || t == format.Bool {
			p.Component = max(p.Component, 1) // a timestamp's precision or a code's text may follow
		}
		return present(r.Value(p))
	}
	parts := make([]string, 0, 4)
	empty := true
	for _, p := range j {
		part := present(r.Value(p))
		parts = append(parts, part)
		empty = empty && part == ""
	}
	if empty {
		return ""
	}
	return strings.Join(parts, "^")
}

// present reads HL7's explicit null as no value, or everyone without an
// identifier would share one.
func present(value string) string {
	value = strings.TrimSpace(value)
	if value == `""` {
		return ""
	}
	return value
}
