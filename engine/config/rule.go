package config

import (
	"cmp"
	"errors"
	"strings"

	"ebb/engine/config/paths"
	"ebb/retention"
)

// writtenRule is a rule as one file has it.
type writtenRule struct {
	retention.Rule
	at    Value            // the `retention:` key
	parts map[string]Value // where each part is, by the keys of Rule.Periods and RuleError
}

// rule reads a `retention:` setting, whose block may have more keys for the caller to read.
func (v Value) rule(more ...string) writtenRule {
	v = v.InRule()
	w := writtenRule{at: v, parts: map[string]Value{}}
	if !v.Present() {
		return w
	}
	if v.IsScalar() {
		w.Metadata, w.parts["metadata"] = v.Kept(), v
		return w
	}
	b := v.Block(append([]string{"content", "metadata", "failed", "field", "after", "hold", "tenants"}, more...)...)
	for _, e := range b.set {
		w.parts[e.Key] = e
	}
	w.Rule = retention.Rule{
		Block:    true,
		Content:  b.Get("content").Doc("When a done message's content goes.").Kept(),
		Metadata: b.Get("metadata").Doc("When a done message's row goes. Default: 30d.").Kept(),
		Failed:   b.Get("failed").Doc("When a failed message goes. Unset, it is kept.").Kept(),
		Field:    b.Get("field").Doc("A datetime field to count from, or without after the expiry time.").Text(),
		After:    b.Get("after").Kept(),
		Hold:     b.Get("hold").Doc("A bool field that keeps a message while it is true.").Text(),
	}
	for _, e := range b.Get("tenants").Doc("A period for each tenant named.").Entries() {
		if w.Tenants == nil {
			w.Tenants = map[string]retention.Period{}
		}
		w.Tenants[e.Key] = e.Kept()
		w.parts["tenants."+e.Key] = e
	}
	return w
}

// inheritedRule is a channel's rule over the project's. For the project's own rule, the channel's is blank.
type inheritedRule struct{ project, channel writtenRule }

// part is where the first of keys is set, in the channel or else in the project.
func (i inheritedRule) part(keys ...string) Value {
	for _, w := range []writtenRule{i.channel, i.project} {
		for _, key := range keys {
			if v, ok := w.parts[key]; ok {
				return v
			}
		}
	}
	return i.project.at.child(keys[0], nil, i.project.at.line)
}

// inForce resolves and checks the rule. A channel without a tenant field inherits no tenant's period.
func (i inheritedRule) inForce(hasTenant bool) (retention.Rule, Origins) {
	r := retention.Inherit(i.project.Rule, i.channel.Rule)
	if !hasTenant {
		r.Tenants = nil
	}
	nearest := i.project.at
	if i.channel.at.Present() {
		nearest = i.channel.at
	}
	if fault, ok := errors.AsType[*retention.RuleError](r.Validate()); ok {
		why, fix := splitAdvice(fault)
		i.faultAt(fault.Key, nearest).Fail(fix, "cannot be used: %s", why)
	}
	for key, p := range r.Periods() {
		if strings.HasPrefix(key, "tenants.") && r.Field == "" && p < r.Content {
			i.faultAt(key, nearest).Fail("raise the tenant's period or lower content",
				"cannot be used: a tenant's metadata (%s, %s) is shorter than content (%s, %s), and a row must outlive its content",
				p, i.part(key).Origin(), r.Content, i.part("content").Origin())
		}
	}
	origin := func(set bool, keys ...string) string {
		if !set {
			return Default
		}
		return i.part(keys...).Origin()
	}
	o := Origins{
		Retention: nearest.Origin(),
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

// faultAt is where a fault in key is reported: at the key if it is in the same file as rule, and otherwise at rule.
func (i inheritedRule) faultAt(key string, rule Value) Value {
	if v := i.part(key); v.Present() && v.doc == rule.doc {
		return v
	}
	return rule
}

func (v Value) archive() *Archive {
	if !v.Present() {
		return nil
	}
	b := v.Doc("Keeps a copy of what retention removes.").Block("connection", "dir", "keep")
	if v.doc.project.Encryption.None {
		v.Fail("add a key under `encryption` (see `ebb keygen`), or remove the archive",
			"needs encryption keys to seal it, and the project has `encryption: none`")
	}
	a := &Archive{Keep: cmp.Or(b.Get("keep").Kept(), retention.Forever)}
	dir := b.Get("dir").Required("./archive")
	if bucket := NamedBucket(b.Get("connection")); bucket != nil {
		a.Connection, a.Dir = bucket.String(), dir.RemotePlace(paths.ArchiveDir, "", bucket.Root())
	} else {
		a.Dir = dir.Place(paths.ArchiveDir, "")
	}
	return a
}

func (v Value) auditPeriod() retention.Period {
	v.Doc("When audit entries go. Default: never.")
	if !v.Present() || strings.EqualFold(v.Text(), "never") {
		return retention.Forever
	}
	return v.Kept()
}

func (v Value) folders() (folders, remote []Folder) {
	taken := Names{}
	for _, item := range v.InRule().Doc("Rules for loose files, by modification time.").List() {
		b := item.Block("name", "connection", "dir", "after", "tenantDirs")
		f := Folder{
			Name:       b.Get("name").Required("cache").Name(taken),
			Remote:     NamedRemote(b.Get("connection")),
			After:      b.Get("after").Required("7d").Kept(),
			TenantDirs: b.Get("tenantDirs").Boolean(),
			Origin:     item.Origin(),
		}
		f.TenantDirsWritten = b.Get("tenantDirs").Present()
		dir := b.Get("dir").Required("./cache")
		if f.Remote != nil {
			f.Dir = dir.RemotePlace(LooseDir, "", f.Remote.Root())
			remote = append(remote, f)
			continue
		}
		f.Dir = v.doc.paths.Resolve(dir.Place(LooseDir, ""))
		folders = append(folders, f)
	}
	return folders, remote
}
