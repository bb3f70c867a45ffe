package config

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"ebb/retention"
)

// period is unset when v is absent or at fault.
func (v value) period() retention.Period {
	text := v.text()
	if text == "" {
		return 0
	}
	p, err := retention.ParsePeriod(text)
	if err != nil {
		why, fix := splitAdvice(err)
		v.fail(fix, "cannot be used: %s", why)
	}
	return p
}

// splitAdvice parts an error of the form "cause: fix".
func splitAdvice(err error) (why, fix string) {
	text := err.Error()
	if i := strings.LastIndex(text, ": "); i >= 0 {
		return text[:i], text[i+2:]
	}
	return text, ""
}

// kept reads a period for which something is kept, which the limits bound.
func (v value) kept() retention.Period {
	v = v.inRule()
	p := v.period()
	v.bound(p, "is")
	return p
}

func (v value) bound(p retention.Period, verb string) {
	switch limits := v.doc.project.Limits; {
	case !p.Finite():
	case p < limits.MinRetention:
		unit := ""
		if p < retention.Hour && p%retention.Minute == 0 {
			unit = " (m is minutes, not months)"
		}
		v.fail("write a longer period, or lower limits.minRetention in ebb.yaml", "%s %s%s, which is under the lower bound limits.minRetention (%s)", verb, p, unit, limits.MinRetention)
	case p > limits.MaxRetention:
		v.fail("write a shorter period or forever, or raise limits.maxRetention in ebb.yaml", "%s %s, which is over the upper bound limits.maxRetention (%s)", verb, p, limits.MaxRetention)
	}
}

// wait reads a length of time, which unlike a period may be zero or have parts, as in 500ms and 1m30s.
func (v value) wait(fallback time.Duration) time.Duration {
	text := v.text()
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
		v.fail("write a number and a unit (ms, s, m, h or d), such as 30s", "cannot be used: %s", why)
		return fallback
	}
	return p.Duration()
}

// duration is wait, above zero.
func (v value) duration(fallback time.Duration) time.Duration {
	d := v.wait(fallback)
	if d == 0 {
		v.fail("write a time above zero, or remove it to take the default of "+retention.Period(fallback).String(), "is zero")
	}
	return d
}

// written is a rule as one file has it.
type written struct {
	retention.Rule
	at    value            // the `retention:` key
	parts map[string]value // where each part is, by the keys of Rule.Periods and RuleError
}

// rule reads a `retention:` setting, whose block may have more keys for the caller to read.
func (v value) rule(more ...string) written {
	v = v.inRule()
	w := written{at: v, parts: map[string]value{}}
	if !v.present() {
		return w
	}
	if v.isScalar() {
		w.Metadata, w.parts["metadata"] = v.kept(), v
		return w
	}
	b := v.block(append([]string{"content", "metadata", "failed", "field", "after", "hold", "tenants"}, more...)...)
	for _, e := range b.set {
		w.parts[e.key] = e
	}
	w.Rule = retention.Rule{
		Block:    true,
		Content:  b.get("content").kept(),
		Metadata: b.get("metadata").kept(),
		Failed:   b.get("failed").kept(),
		Field:    b.get("field").text(),
		After:    b.get("after").kept(),
		Hold:     b.get("hold").text(),
	}
	for _, e := range b.get("tenants").entries() {
		if w.Tenants == nil {
			w.Tenants = map[string]retention.Period{}
		}
		w.Tenants[e.key], w.parts["tenants."+e.key] = e.kept(), e
	}
	return w
}

// inherited is a channel's rule over the project's. For the project's own rule, the channel's is blank.
type inherited struct{ project, channel written }

// part is where the first of keys is set, in the channel or else in the project.
func (i inherited) part(keys ...string) value {
	for _, w := range []written{i.channel, i.project} {
		for _, key := range keys {
			if v, ok := w.parts[key]; ok {
				return v
			}
		}
	}
	return i.project.at.child(keys[0], nil, i.project.at.line)
}

// inForce resolves and checks the rule. A channel without a tenant field inherits no tenant's period.
func (i inherited) inForce(tenanted bool) (retention.Rule, Origins) {
	r := retention.Inherit(i.project.Rule, i.channel.Rule)
	if !tenanted {
		r.Tenants = nil
	}
	nearest := i.project.at
	if i.channel.at.present() {
		nearest = i.channel.at
	}
	if fault, ok := errors.AsType[*retention.RuleError](r.Validate()); ok {
		why, fix := splitAdvice(fault)
		i.blame(fault.Key, nearest).fail(fix, "cannot be used: %s", why)
	}
	for key, p := range r.Periods() {
		if strings.HasPrefix(key, "tenants.") && r.Field == "" && p < r.Content {
			i.blame(key, nearest).fail("raise the tenant's period or lower content",
				"cannot be used: a tenant's metadata (%s, %s) is shorter than content (%s, %s), and a row must outlive its content",
				p, i.part(key).origin(), r.Content, i.part("content").origin())
		}
	}
	origin := func(set bool, keys ...string) string {
		if !set {
			return Default
		}
		return i.part(keys...).origin()
	}
	o := Origins{
		Retention: nearest.origin(),
		Content:   origin(r.Content != 0, "content"),
		Metadata:  origin(true, "metadata"),
		Failed:    origin(r.Failed != 0, "failed"),
		Tenants:   origin(len(r.Tenants) > 0, "tenants"),
	}
	if r.Field != "" {
		o.Metadata = origin(true, "after", "field")
	}
	return r, o
}

// blame is the part at fault if it is in the same file as the rule that is being resolved.
func (i inherited) blame(key string, rule value) value {
	if v := i.part(key); v.present() && v.doc == rule.doc {
		return v
	}
	return rule
}

func (v value) archive() *Archive {
	if !v.present() {
		return nil
	}
	b := v.block("dir", "keep")
	if v.doc.project.Encryption.None {
		v.fail("add a key under `encryption` (see `ebb keygen`), or remove the archive", "needs encryption keys to seal it, and the project has `encryption: none`")
	}
	return &Archive{Dir: b.get("dir").required("./archive").place(archiveDir, ""), Keep: cmp.Or(b.get("keep").kept(), retention.Forever)}
}

func (v value) auditPeriod() retention.Period {
	if !v.present() || strings.EqualFold(v.text(), "never") {
		return retention.Forever
	}
	return v.kept()
}

func (v value) folders() (folders []Folder) {
	taken := names{}
	for _, item := range v.inRule().list() {
		b := item.block("name", "dir", "after", "tenantDirs")
		f := Folder{
			Name:       b.get("name").required("cache").name(taken),
			Dir:        b.get("dir").required("./cache").place(looseDir, ""),
			After:      b.get("after").required("7d").kept(),
			TenantDirs: b.get("tenantDirs").boolean(),
			Origin:     item.origin(),
		}
		f.Dir = v.doc.links.resolve(f.Dir)
		folders = append(folders, f)
	}
	return folders
}
