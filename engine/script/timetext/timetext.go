// Package timetext owns how the scripts' time module reads and writes times: its patterns and its names of zones.
package timetext

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"

	"ebb/engine/format"
)

// FindZone returns the zone that has this name or offset, or nil.
func FindZone(name string) *time.Location {
	// Most patterns start with a small letter, and no zone does.
	if name == "" || unicode.IsLower(rune(name[0])) {
		return nil
	}
	for _, layout := range []string{"-07:00", "-0700"} {
		if at, err := time.Parse(layout, name); err == nil {
			_, offset := at.Zone()
			return time.FixedZone(name, offset)
		}
	}
	zone, _ := format.LoadZone(name)
	return zone
}

var namedPatterns = map[string]string{
	"":    "yyyyMMddHHmmssZ",
	"hl7": "yyyyMMddHHmmssZ",
	"iso": "yyyy-MM-dd'T'HH:mm:ssXXX",
}

// patternLayouts maps the letters of a pattern, which are Java's and Unicode's, to Go's.
var patternLayouts = map[string]string{
	"yyyy": "2006", "YYYY": "2006", "yy": "06", "MMMM": "January", "MMM": "Jan", "MM": "01", "M": "1",
	"dd": "02", "DD": "02", "d": "2", "EEEE": "Monday", "EEE": "Mon", "HH": "15", "hh": "03", "h": "3", "a": "PM",
	"mm": "04", "ss": "05", "SSS": "000", "Z": "-0700", "XXX": "Z07:00", "T": "T",
}

var patternParts = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`'[^']*'|y+|Y+|M+|d+|D+|E+|H+|h+|m+|s+|S+|X+|Z+|[A-Za-z]`)
})

// expand replaces each run of letters in a pattern by what write makes of its Go layout.
func expand(pattern string, write func(layout string) string) (text string, err error) {
	text = patternParts().ReplaceAllStringFunc(pattern, func(part string) string {
		if part[0] == '\'' {
			return strings.Trim(part, "'")
		}
		layout, known := patternLayouts[part]
		if !known {
			err = fmt.Errorf("%q is neither a time zone nor a pattern such as yyyy-MM-dd HH:mm:ss; "+
				"quote other letters, as in 'at'", pattern)
		}
		return write(layout)
	})
	return text, err
}

// Format writes a time by a pattern, or by the name of one.
func Format(at time.Time, pattern string) (string, error) {
	if named, ok := namedPatterns[pattern]; ok {
		pattern = named
	}
	return expand(pattern, func(layout string) string {
		if layout == "000" {
			return at.Format(".000")[1:]
		}
		return at.Format(layout)
	})
}

// Parse reads a time, in zone unless it has an offset. Under a named pattern it takes HL7's form and ISO 8601 alike.
func Parse(text, pattern string, zone *time.Location) (time.Time, error) {
	text = strings.TrimSpace(text)
	if _, named := namedPatterns[pattern]; named {
		return parseStandard(text, zone)
	}
	layout, err := expand(pattern, func(layout string) string { return layout })
	if err != nil {
		return time.Time{}, err
	}
	at, err := time.Parse(layout, text)
	if err != nil {
		return at, fmt.Errorf("%q is not a time of the form %s", text, pattern)
	}
	if strings.Contains(layout, "-0700") || strings.Contains(layout, "Z07") {
		return at, nil
	}
	return format.InZone(at, zone), nil
}

var errTime = errors.New("neither an HL7 timestamp nor ISO 8601; give its pattern, such as MM/dd/yyyy")

func parseStandard(text string, zone *time.Location) (time.Time, error) {
	at, ok := format.ParseISO(text, zone)
	isDate := len(text) == len(time.DateOnly)
	if !ok {
		var err error
		at, err = format.ParseTimestamp(text, zone)
		if err != nil {
			return at, fmt.Errorf("%q is %w", text, errTime)
		}
		isDate = len(text) <= len("20060102")
	}
	if isDate { // local midnight, so that formatting it gives the same day
		at = format.InZone(at, zone)
	}
	return at, nil
}
