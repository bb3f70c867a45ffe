package config

import (
	"slices"
	"strings"
	"time"

	"ebb/engine/config/calendar"
)

// Schedule is a set of times, as cron writes them.
type Schedule = calendar.Schedule

// Schedule is nil when v is absent or at fault.
func (v Value) Schedule() *Schedule {
	const hint = `write minute, hour, day, month and weekday in quotes, as in "0 2 * * *"`
	text := v.Text()
	if text == "" {
		return nil
	}
	if strings.Contains(text, "TZ=") {
		v.Fail("set `timezone` in ebb.yaml", "names a time zone")
		return nil
	}
	s, err := calendar.ParseSchedule(text)
	if err != nil {
		v.Fail(hint, "is not a schedule: %s", err)
	} else if s.Next(time.Now(), time.UTC).IsZero() {
		v.Fail(hint, "names a day that never comes")
	}
	return s
}

func (v Value) expect() *calendar.Expect {
	if !v.Present() {
		return nil
	}
	b := v.Doc("Raises the alarm source-silent when no message comes.").Block("every", "during")
	e := &calendar.Expect{Every: b.Get("every").Required("30m").Duration(time.Hour)}
	for _, item := range b.Get("during").Doc(`Days and hours in the project's timezone, such as "Mon-Fri 06:00-20:00".`).Scalars() {
		text := item.Text()
		hours, ok := calendar.ParseHours(text)
		if !ok && text != "" {
			item.Fail(`write days, hours or both, as in "Mon-Fri 06:00-20:00", "Sat,Sun" or "22:00-06:00"; for several, a list`,
				"is %q, which is not days and hours", text)
		}
		e.During = append(e.During, hours)
	}
	slices.SortFunc(e.During, func(a, b calendar.Hours) int { return a.From - b.From })
	return e
}
