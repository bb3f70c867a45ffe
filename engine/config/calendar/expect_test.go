package calendar

import (
	"testing"
	"time"
)

func TestSilenceCountsOnlyInTheExpectedHours(t *testing.T) {
	zone, err := time.LoadLocation("America/Chicago")
	if err != nil {
		t.Fatal(err)
	}
	at := func(text string) time.Time {
		when, err := time.ParseInLocation("2006-01-02 15:04", "2027-03-"+text, zone)
		if err != nil {
			t.Fatal(err)
		}
		return when
	}
	// The 12th is a Friday, and the clocks go forward on the 14th.
	for _, c := range []struct {
		during          string
		every           time.Duration
		heard, deadline string
	}{
		{"Mon-Fri 06:00-20:00", 30 * time.Minute, "12 10:00", "12 10:30"},
		{"Mon-Fri 06:00-20:00", 30 * time.Minute, "12 19:40", "15 06:30"},
		{"monday \u2013 friday, 6:00 - 20:00", 30 * time.Minute, "13 12:00", "15 06:30"},
		{"Mon-Fri 06:00-20:00", 20 * time.Hour, "12 07:00", "16 12:00"},
		{"Mon-Fri", time.Hour, "11 23:30", "12 00:30"},
		{"Fri 22:00-06:00", time.Hour, "13 01:00", "13 02:00"},
		{"Sat-Mon", 2 * time.Hour, "14 01:00", "14 04:00"},
		{"Tue,Thu 08:00-24:00", time.Hour, "12 09:00", "16 09:00"},
	} {
		hours, ok := ParseHours(c.during)
		e := Expect{c.every, []Hours{hours}}
		missed := func(later time.Duration) bool { return e.Missed(at(c.heard), at(c.deadline).Add(later), zone) }
		if !ok || missed(0) || !missed(time.Second) || !missed(40*time.Hour) {
			t.Errorf("%+v: read %v; missed %v, %v, %v", c, ok, missed(0), missed(time.Second), missed(40*time.Hour))
		}
	}
	for _, bad := range []string{"weekdays", "Mon-", "6-20", "06:00-06:00", "06:00-25:00", "Mon 06:00", "06:00-20:00 Mon"} {
		if _, ok := ParseHours(bad); ok {
			t.Errorf("%q was accepted", bad)
		}
	}
}
