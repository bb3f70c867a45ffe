package format

import (
	"errors"
	"strings"
	"time"
)

var errTimestamp = errors.New("not an HL7 timestamp, YYYY[MM[DD[HH[MM[SS[.SSSS]]]]]][+/-ZZZZ], of a day and time that exist")

// ParseTimestamp reads an HL7 timestamp (DTM) of any precision as the first instant
// that it covers, in UTC. A time of day with no offset is in zone. A date alone is
// in UTC, so that a date of birth is the same value whoever sends it.
func ParseTimestamp(text string, zone *time.Location) (time.Time, error) {
	const full = "20060102150405"
	stamp, offset := text, ""
	if i := strings.IndexAny(text, "+-"); i >= 0 {
		stamp, offset = text[:i], "-0700"
	}
	digits, _, fractional := strings.Cut(stamp, ".")
	n := len(digits)
	if n < 4 || n > len(full) || n%2 != 0 || (fractional && n != len(full)) {
		return time.Time{}, errTimestamp
	}
	t, err := time.Parse(full[:n]+offset, text)
	if err != nil {
		return time.Time{}, errTimestamp // time's own error quotes the text
	}
	if offset == "" && n > len("20060102") {
		t = InZone(t, zone)
	}
	return t.UTC(), nil
}
