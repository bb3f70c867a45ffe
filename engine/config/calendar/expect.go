package calendar

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Expect is how often a channel's source should bring a message.
type Expect struct {
	Every  time.Duration
	During []Hours // the earliest in the day first
}

// Hours is a part of some days of the week, in minutes from midnight. One that ends on the next day has a To above 24 h.
type Hours struct {
	Days     [7]bool // by time.Weekday
	From, To int
}

const minutesADay = 24 * 60

var hoursForm = regexp.MustCompile(`^([a-z,-]*)(?:(\d\d?):([0-5]\d)-(\d\d?):([0-5]\d))?$`)

// ParseHours reads days, hours or both, as in "Mon-Fri 06:00-20:00".
func ParseHours(text string) (h Hours, ok bool) {
	m := hoursForm.FindStringSubmatch(strings.NewReplacer(" ", "", "\u2013", "-").Replace(strings.ToLower(text)))
	if m == nil {
		return h, false
	}
	minutes := func(hour, minute string) int {
		h, _ := strconv.Atoi(hour) // the pattern gives digits
		m, _ := strconv.Atoi(minute)
		return 60*h + m
	}
	h.To = minutesADay
	if m[2] != "" {
		h.From, h.To = minutes(m[2], m[3]), minutes(m[4], m[5])
	}
	if h.From >= minutesADay || h.To > minutesADay || h.From == h.To {
		return h, false
	}
	if h.To < h.From {
		h.To += minutesADay
	}
	h.Days, ok = parseDays(cmp.Or(strings.TrimSuffix(m[1], ","), "sun-sat"))
	return h, ok
}

func parseDays(text string) (days [7]bool, ok bool) {
	weekday := func(name string) int {
		for day := range time.Weekday(7) {
			if len(name) >= 3 && strings.HasPrefix(strings.ToLower(day.String()), name) {
				return int(day)
			}
		}
		return -1
	}
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, last := weekday(from), weekday(to)
		if first < 0 || last < 0 {
			return days, false
		}
		for day := first; day != last; day = (day + 1) % 7 {
			days[day] = true
		}
		days[last] = true
	}
	return days, true
}

// Missed reports whether a source that was last heard at some time has been silent for too long. Only time within
// During counts. The count restarts when the first hours after the last message begin, so a quiet evening does not
// raise the alarm as soon as the next morning starts.
func (e *Expect) Missed(heard, now time.Time, zone *time.Location) bool {
	if len(e.During) == 0 {
		return now.Sub(heard) > e.Every
	}
	var silent time.Duration
	counted := heard // the time up to which silence has been counted
	restarted := false
	year, month, day := heard.In(zone).Date()
	clock := func(minutes int) time.Time { return time.Date(year, month, day, 0, minutes, 0, 0, zone) }
	for day--; clock(0).Before(now); day++ {
		for _, h := range e.During {
			from, to := clock(h.From), clock(h.To)
			if !h.Days[clock(minutesADay/2).Weekday()] || !to.After(counted) || from.After(now) {
				continue
			}
			if !from.After(counted) {
				from = counted
			} else if !restarted {
				silent, restarted = 0, true
			}
			silent += min(to.Sub(from), now.Sub(from))
			counted = to
			if silent > e.Every {
				return true
			}
		}
	}
	return false
}
