package retention

import (
	"strings"
	"testing"
)

func TestParsePeriod(t *testing.T) {
	for text, want := range map[string]Period{
		"1s": Second, "6m": 6 * Minute, "12H": 12 * Hour, "30d": 30 * Day, "30D": 30 * Day, "2w": 14 * Day, "7y": 7 * 365 * Day,
		"30 days": 30 * Day, " 1 Day\r\n": Day, "5 Minutes": 5 * Minute, "2 hrs": 2 * Hour, "010d": 10 * Day,
		"100y": MaxPeriod, "36500d": MaxPeriod, "forever": Forever, "Forever": Forever,
	} {
		if got, err := ParsePeriod(text); got != want || err != nil {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestParsePeriodNamesTheCause(t *testing.T) {
	for cause, texts := range map[string][]string{
		"empty":        {"", "  "},
		"zero":         {"0", "0s", "0d", "-0d"},
		"negative":     {"-1h", "-30"},
		"no unit":      {"30"},
		"months":       {"1M", "6 months", "1 Month", "6mo"},
		"over 100y":    {"200000d", "101y", "36501d", "585y", "18446744073709551617s", "9223372036854775807w"},
		"whole number": {"1.5h", "0.5d", "1,5d", "1h30m", "d", "never", "1e3s"},
		"unknown unit": {"5ms", "3 fortnights", "1ds"},
	} {
		for _, text := range texts {
			if p, err := ParsePeriod(text); p != 0 || err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q is %v, %v; want the cause %q", text, p, err, cause)
			}
		}
	}
}

func TestPeriodString(t *testing.T) {
	for p, want := range map[Period]string{0: "", 90 * Second: "90s", 36 * Hour: "36h", Week: "7d", Year: "365d", 7 * Year: "7y", Forever: "forever"} {
		var back Period
		if err := back.UnmarshalText([]byte(want)); p.String() != want || back != p || err != nil {
			t.Errorf("%q reads as %v, %v; the period prints as %q", want, back, err, p)
		}
	}
}

func FuzzParsePeriod(f *testing.F) {
	for _, text := range []string{"30d", "6 months", "forever", "-1h", "200000d", "3153600000s"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := ParsePeriod(text)
		if err != nil {
			return
		}
		if p < Second || (p > MaxPeriod && p != Forever) {
			t.Fatalf("%q is %d ns", text, p)
		}
		if back, err := ParsePeriod(p.String()); back != p {
			t.Fatalf("%q prints as %q, which reads as %v, %v", text, p, back, err)
		}
	})
}
