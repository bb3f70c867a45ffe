package format_test

import (
	"testing"
	"time"

	"ebb/engine/format"
)

func TestDigitsThatSpellADateAreNotMilliseconds(t *testing.T) {
	for text, want := range map[string]string{
		"202701011200": "", "20270101120000": "", "315532800000": "1980-01-01T00:00:00Z", "1600000000000": "2020-09-13T12:26:40Z",
	} {
		if got, err := format.Datetime.Normalize(text, time.UTC); got != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
}
