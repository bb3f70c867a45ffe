// Package calendar works out the times that settings name: cron schedules, and days and hours of the week.
package calendar

import (
	"context"
	"time"

	"github.com/robfig/cron/v3"

	"ebb/eventlog/wait"
)

var cronParser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// Schedule is a set of times, as cron writes them.
type Schedule struct {
	Text  string
	times cron.Schedule
}

// ParseSchedule reads five fields, six with seconds first, or a word such as @daily.
func ParseSchedule(text string) (*Schedule, error) {
	times, err := cronParser.Parse(text)
	if err != nil {
		return nil, err
	}
	return &Schedule{Text: text, times: times}, nil
}

// Await waits for the first time after t, and reports false if ctx ended first.
func (s *Schedule) Await(ctx context.Context, t time.Time, zone *time.Location) bool {
	// The clock is read again every minute, since it may be set, or the machine suspended.
	for due := s.Next(t, zone).Round(0); time.Now().Before(due); {
		if !wait.Sleep(ctx, min(time.Until(due), time.Minute)) {
			return false
		}
	}
	return ctx.Err() == nil
}

// Next is the first time after t, by the clocks of zone. A time that the clocks skip in spring is moved by an hour.
func (s *Schedule) Next(t time.Time, zone *time.Location) time.Time {
	t = t.In(zone)
	next := s.times.Next(t)
	onClock := func(t time.Time, zone *time.Location) time.Time {
		return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, zone)
	}
	// The cron library leaves out a skipped time. In UTC, every time exists.
	if other := onClock(s.times.Next(onClock(t, time.UTC)), zone); other.After(t) && other.Before(next) {
		return other
	}
	return next
}
