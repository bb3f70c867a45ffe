package config

import (
	"strings"
	"time"

	"ebb/engine/config/schema"
	"ebb/retention"
)

// Period is unset when v is absent or at fault.
func (v Value) Period() retention.Period {
	v.shape.Accept(schema.Period)
	text := v.Text()
	if text == "" {
		return 0
	}
	p, err := retention.ParsePeriod(text)
	if err != nil {
		why, fix := splitAdvice(err)
		v.Fail(fix, "cannot be used: %s", why)
	}
	return p
}

// splitAdvice splits an error of the form "cause: fix".
func splitAdvice(err error) (why, fix string) {
	text := err.Error()
	if i := strings.LastIndex(text, ": "); i >= 0 {
		return text[:i], text[i+2:]
	}
	return text, ""
}

// Kept reads a period for which something is kept, which the limits bound.
func (v Value) Kept() retention.Period {
	v = v.InRule()
	p := v.Period()
	v.bound(p, "is")
	return p
}

func (v Value) bound(p retention.Period, verb string) {
	switch limits := v.doc.project.Limits; {
	case !p.Finite():
	case p < limits.MinRetention:
		unit := ""
		if p < retention.Hour && p%retention.Minute == 0 {
			unit = " (m is minutes, not months)"
		}
		v.Fail("write a longer period, or lower limits.minRetention in ebb.yaml",
			"%s %s%s, which is under the lower bound limits.minRetention (%s)", verb, p, unit, limits.MinRetention)
	case p > limits.MaxRetention:
		v.Fail("write a shorter period or forever, or raise limits.maxRetention in ebb.yaml",
			"%s %s, which is over the upper bound limits.maxRetention (%s)", verb, p, limits.MaxRetention)
	}
}

// Wait reads a length of time, which unlike a period may be zero or have parts, as in 500ms and 1m30s.
func (v Value) Wait(fallback time.Duration) time.Duration {
	v.shape.Accept(schema.Duration)
	schema.SetDefault(v.shape, fallback.String())
	text := v.Text()
	if text == "" {
		return fallback
	}
	if d, err := time.ParseDuration(text); err == nil && d >= 0 && d <= retention.MaxPeriod.Duration() {
		return d
	}
	p, err := retention.ParsePeriod(text)
	why := "it has to end"
	if err != nil {
		why, _ = splitAdvice(err)
	}
	if !p.Finite() {
		v.Fail("write a number and a unit (ms, s, m, h or d), such as 30s", "cannot be used: %s", why)
		return fallback
	}
	return p.Duration()
}

// Duration is Wait, above zero.
func (v Value) Duration(fallback time.Duration) time.Duration {
	d := v.Wait(fallback)
	if d == 0 {
		v.Fail("write a time above zero, or remove it to take the default of "+retention.Period(fallback).String(), "is zero")
	}
	return d
}
