package config

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"ebb/engine/format"
	"ebb/engine/template"
)

// Warn records that a setting loads, but cannot mean what it says. The format is as for Fail.
func (v Value) Warn(hint, format string, args ...any) {
	if v.Present() && v.shape == nil {
		warning := v.fault(hint, format, args...)
		warning.Code = CodeDoubtful
		v.doc.project.Warnings = append(v.doc.project.Warnings, warning)
	}
}

// placeholder is a {name} in a destination's setting.
type placeholder struct {
	name string
	at   Value
}

// foreignPlaceholder matches how other tools write a value's place: {{a}}, ${a}, $a, <a>, /:a and =:a.
var foreignPlaceholder = regexp.MustCompile(`[{}<>]|\$\(|\$[A-Z_]{2}|[/=]:[A-Za-z]`)

// warnOfURL quotes no part of the URL but a placeholder's name, since it can hold a secret.
func (v Value) warnOfURL(text string, u *url.URL) {
	if strings.Contains(text, "#") {
		v.Warn("write %23 for a # that belongs to it", "has a #, and what follows that is never sent")
	}
	if hostAddress(u.Hostname()).IsUnspecified() {
		v.Warn("name the host that is to be reached", "names the address on which a server listens, which stands for this machine")
	}
	isDestination := strings.HasPrefix(v.path, "destinations[")
	isTemplate := v.Key == "url" && (isDestination || strings.HasPrefix(v.path, "lookups."))
	hint := "nothing is filled in here; write the value itself, or { env: NAME } for the whole URL"
	if isTemplate {
		hint = "write {name} for a field or a value in ctx.meta, or %-encode the character"
		text, _ = template.Parse(text).Fill(func(name string) string {
			if isDestination {
				v.doc.placeholders = append(v.doc.placeholders, placeholder{name, v})
			}
			return "x"
		}, template.URL)
	}
	_, afterScheme, _ := strings.Cut(text, "://")
	if _, path, _ := strings.Cut(afterScheme, "/"); foreignPlaceholder.MatchString("/" + path) {
		v.Warn(hint, "has what looks like a placeholder, which is sent as it is written")
	}
}

// warnOfChannel is called once the whole channel has been read.
func (c *Channel) warnOfChannel(b Block) {
	if b.shape != nil {
		return // a schema is being made
	}
	scripted := c.Transform != "" || slices.ContainsFunc(c.Destinations, func(d Destination) bool { return d.Transform != "" })
	for _, p := range b.doc.placeholders {
		isField := slices.ContainsFunc(c.Fields, func(f format.Spec) bool { return f.Name == p.name })
		if !scripted && !isField && !slices.Contains([]string{"id", "n", "date", "time"}, p.name) {
			p.at.Warn("declare it under `fields`", "has {%s}, which no field or script sets, so every delivery would fail", p.name)
		}
	}
	if c.Storage == StorageNone {
		b.Get("index").Warn("remove it, or store content", "finds nothing, since the channel stores no content")
	}
	for i, item := range b.Get("destinations").List() {
		d := c.Destinations[i]
		hasScript := d.Transform != "" || d.Filter != "" || c.Transform != ""
		for _, setting := range item.Entries() {
			ofQueue := slices.Contains([]string{"retry", "maxAttempts", "maxRejects", "onReject"}, setting.Key)
			ofAnswers := setting.Key == "maxRejects" || (setting.Key == "onReject" && !hasScript)
			switch {
			case ofQueue && c.Storage == StorageNone:
				setting.Warn("remove it",
					"has no effect: a channel that stores no content has no queue, and its sender tries again")
			case ofQueue && c.Source != nil && c.Source.Reply == d.Name:
				setting.Warn("remove it", "has no effect while a sender waits for the answer: such a delivery is tried once")
			case ofAnswers && d.Unacknowledged:
				setting.Warn("remove it, or `ack: none`", "has no effect: a receiver that never answers rejects nothing")
			}
		}
	}
}
