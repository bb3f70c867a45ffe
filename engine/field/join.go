package field

import (
	"fmt"
	"strings"

	"ebb/engine/hl7"
)

// join is one HL7 path of a field: one part, or several components of one repetition.
type join []hl7.Path

func parseJoin(path string) (join, error) {
	var j join
	for part := range strings.SplitSeq(path, "+") {
		p, err := hl7.ParsePath(strings.TrimSpace(part))
		if err != nil {
			return nil, err
		}
		if p.Segment == "MSH" && p.Field <= 2 {
			return nil, fmt.Errorf("path %q names the delimiters, which are no value", path)
		}
		j = append(j, p)
		if len(j) > 1 && (wholeField(p) != wholeField(j[0]) || p.Component == 0 || j[0].Component == 0) {
			return nil, fmt.Errorf("path %q must join components of one field, like PID.3.1+PID.3.4", path)
		}
	}
	return j, nil
}

func wholeField(p hl7.Path) hl7.Path {
	p.Component, p.Subcomponent = 0, 0
	return p
}

// read returns the parts joined with ^, or "" if all are empty.
func (j join) read(r hl7.Repetition, t Type) string {
	if len(j) == 1 {
		p := j[0]
		if t == Datetime || t == Bool {
			p.Component = max(p.Component, 1) // a timestamp's precision or a code's text may follow
		}
		return present(r.Value(p))
	}
	parts := make([]string, 0, 4)
	empty := true
	for _, p := range j {
		part := present(r.Value(p))
		parts, empty = append(parts, part), empty && part == ""
	}
	if empty {
		return ""
	}
	return strings.Join(parts, "^")
}

// present reads HL7's explicit null as no value, or everyone without an
// identifier would share one.
func present(value string) string {
	if value == `""` {
		return ""
	}
	return value
}
