package config

import "strings"

func (v value) encryption() Encryption {
	const hint = "write `encryption: { keys: [{ id: main, file: FILE }], current: main }` with a file from `ebb keygen FILE`, or `encryption: none`"
	if !v.present() {
		v.fail(hint, "is missing")
	}
	if v.isScalar() {
		if v.text() != "none" {
			v.fail(hint, "is neither `none` nor a mapping with keys")
		}
		return Encryption{None: true}
	}
	b := v.block("keys", "current")
	var e Encryption
	var ids []string
	taken := names{}
	for _, item := range b.get("keys").required("[{ id: main, file: FILE }]").list() {
		k := item.block("id", "file", "env")
		key := Key{ID: k.get("id").required("main").name(taken)}
		if at := k.one("file", "env"); at.key == "env" {
			_, unset := item.variable(at.node)
			v.doc.postpone(unset)
			key.Env = at.node.Value
		} else {
			key.File = at.file()
		}
		e.Keys, ids = append(e.Keys, key), append(ids, key.ID)
	}
	if len(ids) == 0 {
		b.get("keys").fail(hint, "has no key")
		return e
	}
	current := b.get("current")
	if len(ids) == 1 && !current.present() {
		e.Current = ids[0]
	} else {
		e.Current = current.among(current.required(ids[0]).text(), "the id of a key", ids)
	}
	return e
}

func (v value) admin() Admin {
	b := v.block(endpointKeys("tokens", "groups")...)
	a := Admin{Groups: map[string]string{}}
	for _, key := range endpointKeys() {
		if a.Listen == nil && b.get(key).present() {
			a.Listen = new(b.listen())
		}
	}
	taken, owners := names{}, map[string]string{}
	for _, item := range b.get("tokens").list() {
		t := item.block("name", "role", "token", "channels", "tenants")
		token := Token{
			Name:     t.get("name").required("ops").name(taken),
			Role:     t.get("role").required("viewer").choice(Roles...),
			Token:    t.get("token").required("{ env: EBB_TOKEN }").secret(),
			Channels: t.get("channels").scope(),
			Tenants:  t.get("tenants").scope(),
		}
		if owner, used := owners[token.Token]; used && token.Token != "" {
			t.get("token").fail("give each name its own token, so that the audit log can tell them apart", "is the same as the token of %q", owner)
		}
		owners[token.Token] = token.Name
		a.Tokens = append(a.Tokens, token)
	}
	for _, group := range b.get("groups").entries() {
		a.Groups[group.key] = group.choice(Roles...)
	}
	return a
}

// scope reads what a token is narrowed to. An empty list must not come to mean "all".
func (v value) scope() (texts []string) {
	for _, item := range v.scalars() {
		texts = append(texts, item.text())
	}
	if len(texts) == 0 {
		v.refuse("name at least one, or remove the key to allow all", "is an empty list")
	}
	return texts
}

// natsName is a name that NATS accepts for a stream or a consumer.
func (v value) natsName(taken names) string {
	name := v.name(taken)
	if strings.Contains(name, ".") {
		v.fail("use letters, digits, - and _", "is %q, and NATS allows no dot in a name", name)
	}
	return name
}

func (v value) nats() *NATS {
	if !v.present() {
		return nil
	}
	b := v.block(endpointKeys("subscribers")...)
	b.get("port").required("4222")
	n, taken := &NATS{Endpoint: b.listen()}, names{}
	for _, item := range b.get("subscribers").list() {
		s := item.block("name", "password")
		n.Subscribers = append(n.Subscribers, Subscriber{
			Name:     s.get("name").required("siem").natsName(taken),
			Password: s.get("password").required("{ env: SIEM_PASSWORD }").secret(),
		})
	}
	return n
}

func (v value) forward() (targets []Forward) {
	taken := names{}
	for _, item := range v.list() {
		b := item.block("name", "file", "syslog", "webhook")
		f := Forward{Name: b.get("name").required("siem").name(taken)}
		switch kind := b.one("file", "syslog", "webhook"); kind.key {
		case "file":
			f.File = &ForwardFile{Path: kind.block("path").get("path").required("./audit.jsonl").place(forwardFile, "")}
		case "syslog":
			s := kind.block(endpointKeys()...)
			s.get("port").required("6514")
			f.Syslog = new(s.dial())
		case "webhook":
			f.Webhook = kind.webhook("format", "timeout")
		}
		targets = append(targets, f)
	}
	return targets
}

func (v value) log() *Log {
	if !v.present() {
		return nil
	}
	b := v.block("urls", "credentials", "tls", "plaintext", "replicas", "name")
	l := &Log{Credentials: b.get("credentials").file(), TLS: b.get("tls").clientTLS(), Replicas: b.get("replicas").integer(3, 1, 5), Name: "ebb"}
	if name := b.get("name").natsName(names{}); name != "" {
		l.Name = name
	}
	var hosts []string
	for _, item := range b.get("urls").required("[tls://HOST:4222]").scalars() {
		text, u := item.url("nats", "tls")
		l.URLs = append(l.URLs, text)
		if u == nil {
			continue
		}
		if hosts = append(hosts, u.Hostname()); u.Scheme == "tls" && l.TLS == nil {
			l.TLS = &TLS{}
		}
	}
	if len(l.URLs) == 0 {
		b.get("urls").fail("name the cluster's servers, or remove `log` to use the embedded one", "is an empty list")
	}
	for _, host := range hosts {
		b.requireTLS(host, l.TLS, "add `tls: { ca: FILE }`, or use tls:// urls")
	}
	return l
}
