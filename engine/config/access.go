package config

import (
	"cmp"
	"strings"

	"ebb/engine/access"
	"ebb/engine/config/paths"
	"ebb/engine/config/schema"
)

func (v Value) encryption() Encryption {
	const hint = "write `encryption: { keys: [{ id: main, file: FILE }], current: main }` " +
		"with a file from `ebb keygen FILE`, or `encryption: none`"
	if !v.Present() {
		v.Fail(hint, "is missing")
	}
	v.Doc("The master keys, or none.").Required("none")
	if v.IsScalar() {
		v.shape.AcceptOnly("none")
		if v.Text() != "none" {
			v.Fail(hint, "is neither `none` nor a mapping with keys")
		}
		return Encryption{None: true}
	}
	b := v.Block("keys", "current")
	var e Encryption
	var ids []string
	taken := Names{}
	for _, item := range b.Get("keys").Required("[{ id: main, file: FILE }]").List() {
		k := item.Block("id", "file", "env", "command")
		key := Key{ID: k.Get("id").Required("main").Name(taken)}
		switch at := k.One("file", "env", "command"); at.Key {
		case "command":
			key.Command = at.command()
		case "env":
			at.shape.Accept(schema.Text)
			_, unset := item.variable(at.node)
			v.doc.postpone(unset)
			key.Env = at.node.Value
		default:
			key.File = at.File()
		}
		e.Keys = append(e.Keys, key)
		ids = append(ids, key.ID)
	}
	if len(ids) == 0 {
		b.Get("keys").Fail(hint, "has no key")
		return e
	}
	current := b.Get("current")
	if len(ids) == 1 && !current.Present() {
		e.Current = ids[0]
	} else {
		e.Current = current.Among(current.Required(ids[0]).Text(), "the id of a key", ids)
	}
	return e
}

func (v Value) command() (line []string) {
	const hint = "write the program and each argument as an item, as in [vault, kv, get, -field=key, secret/ebb]; no shell is used"
	v.Doc("A program that prints the key, and its arguments.")
	if v.shape == nil && v.IsScalar() {
		v.Fail(hint, "must be a list")
	}
	for _, item := range v.List() {
		line = append(line, item.Lines())
	}
	if len(line) == 0 {
		v.Fail(hint, "is an empty list")
	}
	return line
}

func (v Value) admin() Admin {
	b := v.Doc("Who reaches the API.").Block(EndpointKeys("tokens", "groups", "oidc")...)
	a := Admin{Groups: map[string]string{}, OIDC: b.Get("oidc").oidc()}
	for _, key := range EndpointKeys() {
		if a.Listen == nil && b.Get(key).Present() {
			a.Listen = new(b.Listen())
		}
	}
	taken, owners := Names{}, map[string]string{}
	for _, item := range b.Get("tokens").List() {
		t := item.Block("name", "role", "token", "channels", "tenants")
		token := Token{
			Name:     t.Get("name").Required("ops").Name(taken),
			Role:     t.Get("role").Required("viewer").Choice(access.RoleNames()...),
			Token:    t.Get("token").Required("{ env: EBB_TOKEN }").Secret(),
			Channels: t.Get("channels").scope(),
			Tenants:  t.Get("tenants").scope(),
		}
		if owner, used := owners[token.Token]; used && token.Token != "" {
			t.Get("token").Fail("give each name its own token, so that the audit log can tell them apart",
				"is the same as the token of %q", owner)
		}
		owners[token.Token] = token.Name
		a.Tokens = append(a.Tokens, token)
	}
	for _, group := range b.Get("groups").Entries() {
		a.Groups[group.Key] = group.Choice(access.RoleNames()...)
	}
	return a
}

// scope reads what a token is narrowed to. An empty list must not come to mean "all".
func (v Value) scope() (texts []string) {
	for _, item := range v.Scalars() {
		texts = append(texts, item.Text())
	}
	if len(texts) == 0 {
		v.Refuse("name at least one, or remove the key to allow all", "is an empty list")
	}
	return texts
}

// natsName is a name that NATS accepts for a stream or a consumer.
func (v Value) natsName(taken Names) string {
	name := v.Name(taken)
	if strings.Contains(name, ".") {
		v.Fail("use letters, digits, - and _", "is %q, and NATS allows no dot in a name", name)
	}
	return name
}

func (v Value) nats() *NATS {
	if !v.Present() {
		return nil
	}
	b := v.Doc("A port for audit subscribers.").Block(EndpointKeys("subscribers")...)
	b.Get("port").Required("4222")
	n := &NATS{Endpoint: b.Listen()}
	taken := Names{}
	for _, item := range b.Get("subscribers").List() {
		s := item.Block("name", "password")
		n.Subscribers = append(n.Subscribers, Subscriber{
			Name:     s.Get("name").Required("siem").natsName(taken),
			Password: s.Get("password").Required("{ env: SIEM_PASSWORD }").Secret(),
		})
	}
	return n
}

func (v Value) forward() (targets []Forward) {
	taken := Names{}
	for _, item := range v.Doc("Where audit entries are sent.").List() {
		b := item.Block("name", "file", "syslog", "webhook")
		f := Forward{Name: b.Get("name").Required("siem").Name(taken)}
		switch kind := b.One("file", "syslog", "webhook"); kind.Key {
		case "file":
			f.File = &ForwardFile{Path: kind.Block("path").Get("path").Required("./audit.jsonl").Place(paths.ForwardFile, "")}
		case "syslog":
			s := kind.Block(EndpointKeys()...)
			s.Get("port").Required("6514")
			f.Syslog = new(s.Dial())
		case "webhook":
			f.Webhook = kind.Webhook("format", "timeout")
		}
		targets = append(targets, f)
	}
	return targets
}

func (v Value) log() *Log {
	if !v.Present() {
		return nil
	}
	b := v.Doc("A NATS cluster, in place of the embedded log.").Block("urls", "credentials", "tls", "plaintext", "replicas", "name")
	l := &Log{
		Credentials: b.Get("credentials").File(),
		TLS:         b.Get("tls").ClientTLS(),
		Replicas:    b.Get("replicas").Integer(3, 1, 5),
		Name:        cmp.Or(b.Get("name").natsName(Names{}), "ebb"),
	}
	var hosts []string
	b.Get("plaintext").Boolean()
	for _, item := range b.Get("urls").Required("[tls://HOST:4222]").Scalars() {
		text, u := item.URL("nats", "tls")
		l.URLs = append(l.URLs, text)
		if u == nil {
			continue
		}
		hosts = append(hosts, u.Hostname())
		if u.Scheme == "tls" && l.TLS == nil {
			l.TLS = &TLS{}
		}
	}
	if len(l.URLs) == 0 {
		b.Get("urls").Fail("name the cluster's servers, or remove `log` to use the embedded one", "is an empty list")
	}
	for _, host := range hosts {
		b.RequireTLS(host, l.TLS, "add `tls: { ca: FILE }`, or use tls:// urls")
	}
	return l
}
