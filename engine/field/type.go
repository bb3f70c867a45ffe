package field

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"ebb/engine/hl7"
)

// Type says how a field's values are read and written down.
type Type string

const (
	Text     Type = "text"     // as found
	Datetime Type = "datetime" // UTC, as time.RFC3339Nano
	Bool     Type = "bool"     // "true" or "false"
)

var (
	errDatetime = errors.New("not a date and time; use ISO 8601, like 2024-03-01T12:30:00Z, or unix milliseconds")
	errSeconds  = errors.New("a number below 100000000000 looks like unix seconds; use unix milliseconds or ISO 8601")
	errYear     = errors.New("the time is outside the years 1 to 9999; a number must be unix milliseconds")
	errBool     = errors.New("neither true nor false")
)

// Normalize returns value, as a user typed it, in the form that Values holds it
// for a field of type t on a channel of that format.
func Normalize(format string, t Type, value string) (string, error) {
	if format == HL7 {
		return t.fromHL7(value)
	}
	return t.fromText(value)
}

// fromHL7 differs from fromText in that digits are a DTM, never unix time.
func (t Type) fromHL7(text string) (string, error) {
	if t != Datetime {
		return t.fromText(text)
	}
	if text = strings.TrimSpace(text); text == "" {
		return "", nil
	}
	at, err := hl7.ParseTime(text)
	if err == nil {
		return formatTime(at)
	}
	if at, ok := parseISO(text); ok {
		return formatTime(at)
	}
	return "", err
}

func (t Type) fromText(text string) (string, error) {
	if t != Datetime && t != Bool {
		return text, nil
	}
	if text = strings.TrimSpace(text); text == "" {
		return "", nil
	}
	if t == Bool {
		return parseBool(text)
	}
	if at, ok := parseISO(text); ok {
		return formatTime(at)
	}
	return parseMillis(text)
}

func parseBool(text string) (string, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "y", "1":
		return "true", nil
	case "false", "no", "n", "0":
		return "false", nil
	}
	return "", errBool
}

func parseMillis(text string) (string, error) {
	// A float64 holds every millisecond up to the year 9999 exactly.
	ms, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || math.IsNaN(ms):
		return "", errDatetime
	case ms < 1e11:
		return "", errSeconds
	case ms > 1e15:
		return "", errYear
	}
	return formatTime(time.UnixMilli(int64(ms)))
}

// isoLayouts are the forms of ISO 8601, commonest first. time.Parse takes a
// fraction after any seconds, and reads a time with no zone as UTC.
var isoLayouts = func() []string {
	var layouts []string
	for _, stamp := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", "2006-01-02T15", "2006-01-02", "20060102T150405", "20060102T1504"} {
		for _, zone := range []string{"Z07:00", "", "Z0700", "Z07"} {
			layouts = append(layouts, stamp+zone)
		}
	}
	return layouts
}()

func parseISO(text string) (time.Time, bool) {
	const longest = 64
	if len(text) > longest || !strings.ContainsAny(text, "-Tt") {
		return time.Time{}, false
	}
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range isoLayouts {
		if at, err := time.Parse(layout, text); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}

func formatTime(at time.Time) (string, error) {
	at = at.UTC()
	if at.Year() < 1 || at.Year() > 9999 {
		return "", errYear
	}
	return at.Format(time.RFC3339Nano), nil
}
