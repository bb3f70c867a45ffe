package config

import (
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"unicode/utf8"

	"ebb/engine/config/paths"
	"ebb/engine/format"
	"ebb/engine/format/formats"
)

// A field's name is typed before the = of --where, and is a property of ctx.meta.
// Its length is checked apart: a counted repeat of these classes takes milliseconds to compile, in every command.
var fieldName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL_][\pL\pN_.-]*$`) })

func (l *loader) readChannel(name string) {
	top := l.open(filepath.Join(paths.ChannelsDir, name, paths.ChannelFile))
	top.misplaced("retentionInterval", "archive", "audit")
	b := top.Block(FormatKeys(sectionKeys(InChannel,
		"format", "source", "transform", "destinations", "hooks", "fields", "index", "key", "tenant", "refs",
		"keyScope", "retention", "storage",
	)...)...)
	c := &Channel{Name: name, Dir: top.doc.dir, Format: b.Get("format").Choice(formats.Names()...)}
	c.sections = map[string]any{}
	top.doc.channel = c
	l.paths.Add(paths.ChannelDir, c.Dir, name, top)

	c.FormatValues, c.Zone = b.FormatValues(c.Format), l.project.Zone
	c.Source = b.Get("source").source()
	c.Transform = b.Get("transform").Doc("A TypeScript or JavaScript file.").File()
	c.Destinations = b.Get("destinations").destinations()
	l.destinations[name] = b.Get("destinations").List()
	c.Hooks = b.Get("hooks").hooks(name)
	c.readFields(b)
	c.readRetention(b)
	c.readStorage(b)
	c.checkAnswers(b)
	c.warnOfChannel(b)
	b.readSections(InChannel, c.sections, "")

	c.File = top.doc.file()
	l.project.Channels = append(l.project.Channels, c)
	l.project.Files = append(l.project.Files, c.File)
}

func (c *Channel) readFields(b Block) {
	for _, e := range b.Get("fields").Doc("Values read from each message as it is received.").Entries() {
		c.Fields = append(c.Fields, e.fieldSpec(c.Format))
	}
	for _, item := range b.Get("index").Doc("The fields that --where can search.").Scalars() {
		name := c.fieldNamed(item, item.Text(), "")
		if slices.Contains(c.Index, name) {
			item.Fail("keep one of the two", "repeats %q", name)
		}
		c.Index = append(c.Index, name)
	}
	key := b.Get("key").Doc("The field that identifies a record.")
	tenant := b.Get("tenant").Doc("The field that names a message's tenant.")
	if !formats.Named(c.Format).Records {
		key.Refuse("add `format: json`, or remove the key", "needs `format: json`")
	}
	c.Key = c.fieldNamed(key, key.Text(), format.Text)
	c.Tenant = c.fieldNamed(tenant, tenant.Text(), format.Text)
	c.readKeyScope(b.Get("keyScope").Doc("With tenant, two tenants can use one key."))
	for _, e := range b.Get("refs").Doc("For a field, the channel whose keys it holds.").Entries() {
		c.Refs = append(c.Refs, Ref{Field: c.fieldNamed(e, e.Key, format.Text), Channel: e.Text()})
		b.doc.refs = append(b.doc.refs, e)
	}
}

func (c *Channel) readKeyScope(v Value) {
	scope := v.Choice("channel", KeyPerTenant)
	if v.Present() {
		c.KeyScope = scope
	}
	if scope == KeyPerTenant && (c.Key == "" || c.Tenant == "") {
		v.Fail("add `key: FIELD` and `tenant: FIELD`, or remove it", "is tenant, which needs the channel's `key` and `tenant`")
	}
}

// CheckFieldName refuses an entry whose key cannot be a field's name.
func (v Value) CheckFieldName() {
	if !fieldName().MatchString(v.Key) || utf8.RuneCountInString(v.Key) > 64 {
		v.Fail("use at most 64 letters, digits, - _ and . starting with a letter or _", "is not usable as a field's name")
	}
}

func (v Value) fieldSpec(formatName string) format.Spec {
	v.CheckFieldName()
	spec := format.Spec{Name: v.Key, Type: format.Text}
	path := v
	if v.IsMapping() {
		b := v.Block("path", "type", "meta")
		if b.Get("meta").Doc("The field has no path: scripts set it in ctx.meta.").Boolean() {
			b.Get("path").Refuse("remove one of the two", "and meta are both set")
			b.Get("type").Refuse("remove it", "is for a field with a path: what scripts set is text")
			spec.FromMeta = true
			return spec
		}
		path = b.Get("path").Required("PID.3.1")
		spec.Type = format.Type(b.Get("type").Choice("text", "datetime", "bool"))
	}
	for _, item := range path.Scalars() {
		spec.Paths = append(spec.Paths, item.Text())
	}
	if _, err := formats.Named(formatName).Compile([]format.Spec{spec}); err != nil {
		v.Fail("a path is such as PID.3.1 for `format: hl7`, or patient.id for `format: json`; `raw` has none",
			"cannot be used: %s", err)
	}
	return spec
}

// fieldNamed checks that the name set at v is one of the channel's fields, of that type unless it is "".
func (c *Channel) fieldNamed(v Value, name string, want format.Type) string {
	if name == "" {
		return ""
	}
	var known []string
	for _, spec := range c.Fields {
		if spec.Name != name {
			known = append(known, spec.Name)
			continue
		}
		if want != "" && spec.Type != want {
			v.Fail("declare it as `"+name+": { path: PATH, type: "+string(want)+" }`",
				"is %q, which in channel %s is not a %s field", name, c.Name, want)
		}
		return name
	}
	return v.Among(name, "one of the `fields` of channel "+c.Name, known)
}

func (c *Channel) readRetention(b Block) {
	p := b.doc.project
	b.Get("retention").misplaced("archive", "audit")
	own := b.Get("retention").rule()
	if c.Tenant == "" {
		own.parts["tenants"].Refuse("add `tenant: FIELD` to the channel",
			"needs the channel's `tenant`, to tell whose a message is")
	}
	rule := inheritedRule{project: b.doc.rule, channel: own}
	c.Retention, c.Origins = rule.inForce(c.Tenant != "")
	c.Written, c.FormatWritten = own.Rule, b.Get("format").Present()
	c.Origins.Archive, c.Origins.Audit = p.Origins.Archive, p.Origins.Audit
	c.fieldNamed(rule.part("field"), c.Retention.Field, format.Datetime)
	c.fieldNamed(rule.part("hold"), c.Retention.Hold, format.Bool)
	if c.Origins.Metadata == Default {
		own.at.bound(c.Retention.Metadata, "sets no period for rows, and the default is")
	}
}

func (c *Channel) readStorage(b Block) {
	own := b.Get("storage").Block("content").Get("content")
	from := own
	if !own.Present() {
		from = b.doc.storage
	}
	c.Storage, c.Origins.Storage = from.storage(), from.Origin()
	if c.Storage != StorageNone {
		return
	}
	const hint = "give this channel `storage: { content: keep }`"
	if len(c.Destinations) == 0 {
		own.Fail("add a destination, or "+hint,
			"is none (%s) and the channel has no destinations, so every message would be lost", from.Origin())
	}
	if c.Source != nil && c.Source.NeedsContent {
		own.Fail(hint, "is none (%s), but a %s source cannot take back a message that did not go through", from.Origin(),
			c.Source.Kind)
	}
	if c.Key != "" {
		own.Fail(hint, "is none (%s), but a channel with a key has to store its records", from.Origin())
	}
}
