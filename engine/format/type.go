package format

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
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
	errDigits   = errors.New("these digits could be a date, as YYYYMMDDHHMM, or unix milliseconds; use ISO 8601")
	errYear     = errors.New("the time is outside the years 1 to 9999; a number must be unix milliseconds")
	errBool     = errors.New("neither true nor false")
)

// Normalize returns text in the form that Values holds for the type. A datetime is ISO 8601, in zone if it has no
// offset, or unix milliseconds.
func (t Type) Normalize(text string, zone *time.Location) (string, error) {
	if t != Datetime && t != Bool {
		return text, nil
	}
	text = strings.TrimSpace(text)
	if text == "" {
		return "", nil
	}
	if t == Bool {
		return parseBool(text)
	}
	if at, ok := ParseISO(text, zone); ok {
		return TimeValue(at)
	}
	return parseMillis(text)
}

// NormalizeText is Normalize for a format in which every value is text. It drops padding, and takes an HL7 timestamp,
// as clinical documents and exports have, for a datetime. Unix milliseconds have 13 digits, which no timestamp has.
func (t Type) NormalizeText(text string, zone *time.Location) (string, error) {
	text = strings.TrimSpace(text)
	const unixSeconds = len("1700000000")
	if t == Datetime && len(text) != unixSeconds && len(text) >= len("20060102") {
		if at, err := ParseTimestamp(text, zone); err == nil {
			return TimeValue(at)
		}
	}
	return t.Normalize(text, zone)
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
	case spellsDate(text):
		return "", errDigits
	}
	return TimeValue(time.UnixMilli(int64(ms)))
}

// spellsDate reports whether digits are YYYYMMDDHHMM, with or without seconds, in a year that someone could mean.
func spellsDate(text string) bool {
	const layout = "20060102150405"
	if len(text) != len(layout) && len(text) != len("200601021504") {
		return false
	}
	at, err := time.Parse(layout[:len(text)], text)
	return err == nil && at.Year() >= 1900 && at.Year() < 2200
}

type isoLayout struct {
	layout string
	local  bool // it has a time of day and no offset
}

// isoLayouts are the forms of ISO 8601, commonest first. time.Parse takes a fraction after any seconds.
var isoLayouts = func() []isoLayout {
	var layouts []isoLayout
	stamps := []string{
		"2006-01-02T15:04:05", "2006-01-02T15:04", "2006-01-02T15", "2006-01-02", "20060102T150405", "20060102T1504",
	}
	for _, stamp := range stamps {
		for _, offset := range []string{"Z07:00", "", "Z0700", "Z07"} {
			layouts = append(layouts, isoLayout{stamp + offset, offset == "" && stamp != time.DateOnly})
		}
	}
	return layouts
}()

// ParseISO reads a time in ISO 8601. A time of day with no offset is in zone. A date alone is in UTC, so that a date
// of birth is the same value whoever sends it.
func ParseISO(text string, zone *time.Location) (time.Time, bool) {
	const longest = 64
	if len(text) > longest || !strings.ContainsAny(text, "-Tt") {
		return time.Time{}, false
	}
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	// A layout that fails costs more than one that fits, and databases mostly write this one.
	if len(text) == len(time.DateTime) && text[len(text)-3] == ':' {
		if at, err := time.Parse("2006-01-02T15:04:05", text); err == nil {
			return InZone(at, zone), true
		}
	}
	for _, form := range isoLayouts {
		at, err := time.Parse(form.layout, text)
		if err != nil {
			continue
		}
		if form.local {
			at = InZone(at, zone)
		}
		return at, true
	}
	return time.Time{}, false
}

// TimeValue returns a time in the form that Values holds.
func TimeValue(at time.Time) (string, error) {
	at = at.UTC()
	if at.Year() < 1 || at.Year() > 9999 {
		return "", errYear
	}
	return at.Format(time.RFC3339Nano), nil
}
