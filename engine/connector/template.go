package connector

import (
	"strconv"
	"time"

	"ebb/engine/config"
	"ebb/engine/template"
)

// Fill fills in a template from the delivery's Meta, and then from id, n, date and time. The last two are those of
// Received in zone.
func (v Delivery) Fill(t template.Template, escape template.Escape, zone *time.Location) (string, error) {
	return t.Fill(func(name string) string { return v.Value(name, zone) }, escape)
}

// Value is what a name stands for, or "".
func (v Delivery) Value(name string, zone *time.Location) string {
	if value, set := v.Meta[name]; set {
		return value
	}
	switch name {
	case "id":
		return strconv.FormatUint(v.Message, 10)
	case "n":
		return strconv.Itoa(v.N)
	case "date":
		return v.Received.In(zone).Format("20060102")
	case "time":
		return v.Received.In(zone).Format("150405")
	}
	return ""
}

// Zone is the project's time zone, or UTC for nil.
func Zone(p *config.Project) *time.Location {
	if p == nil {
		return time.UTC
	}
	return p.Zone
}

// Unfilled is the outcome of a delivery for which the template of a setting could not be filled in.
func Unfilled(setting string, err error) Outcome {
	text := "in " + setting + ", " + err.Error() + "; set it in ctx.meta or in `fields`"
	return Outcome{Status: Rejected, Code: "template", Text: text}
}
