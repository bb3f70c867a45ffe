package mirth

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// A connector is a source or a destination that is being converted.
type connector struct {
	*channel
	place      string // in Mirth
	name       string // in Ebb
	properties *element
}

// unsupported adds a todo if a setting is in use.
func (k connector) unsupported(inUse bool, setting, instead string) {
	if inUse {
		k.todo(k.place, "Ebb does not support %s: %s", setting, instead)
	}
}

// resolve reads a setting, and fills in what the configuration map and the channel's name give.
// perMessage says that a script or the message supplies some of the rest, and unknown that nothing in the export does.
func (k connector) resolve(text string) (t template, perMessage, unknown bool) {
	reads := len(k.reads)
	t = k.template(k.place, text)
	k.reads = k.reads[:reads]
	for i, p := range t {
		value, configured := k.project.configuration[p.name]
		switch {
		case p.name == "":
		case p.name == "channelName":
			t[i] = part{text: k.Source}
		case p.name == "channelId":
			t[i] = part{text: k.id}
		case k.written[p.name] || k.answering[p.name] || builtInVariable().MatchString(p.name):
			perMessage = true
			if k.answering[p.name] {
				k.reads = append(k.reads, read{k.place, "", p.name, true})
			}
		case configured && !isSecret(p.name, value) && !strings.Contains(p.text, "."):
			t[i] = part{text: value}
		case k.writesAnyKey && !configured:
			perMessage = true
		default:
			unknown = true
		}
	}
	return t, perMessage, unknown
}

var builtInVariable = lazyRegexp(`^(message|date|maps|UUID|DATE|SYSTIME|COUNT|originalFilename|mirth_\w+|\w+Util)$`)

// fixed returns a setting that is the same for every message: its text, or else an environment variable.
func (k connector) fixed(key, text string) any {
	t, perMessage, _ := k.resolve(text)
	if perMessage {
		k.todo(k.place, "its %s, %s, changes with the message: use one destination for each, with a filter", key, text)
	}
	if !t.isText() || t.String() == "" {
		return k.variable(fmt.Sprintf("the %s of %s, which in Mirth is %q", key, k.place, text), k.name, key)
	}
	return t.String()
}

func (k connector) secret(key, what string) object {
	return k.variable(what+" of "+k.place, k.name, key)
}

func (k connector) port(text string) any {
	port := k.fixed("port", text)
	if text, ok := port.(string); ok {
		if n, err := strconv.Atoi(text); err == nil && n > 0 && n < 1<<16 {
			return n
		}
		return k.variable("the port of "+k.place, k.name, "port")
	}
	return port
}

func isLoopback(host any) bool {
	name, _ := host.(string)
	address, _ := netip.ParseAddr(name) // any other name is not loopback
	return name == "localhost" || address.IsLoopback()
}

func (k connector) endpoint(host, port any) object {
	settings := object{{"host", host}, {"port", port}}
	k.allowPlaintext(&settings, host)
	return settings
}

func (k connector) allowPlaintext(settings *object, host any) {
	if !isLoopback(host) {
		settings.set("plaintext", true)
		k.note("%s is off loopback without TLS, as in Mirth. Give it tls in place of plaintext when you can.", k.place)
	}
}

// mllp checks the framing of a TCP connector, and returns the settings that both directions have.
func (k connector) mllp() (settings object) {
	mode := k.properties.find("transmissionModeProperties")
	framed := strings.EqualFold(mode.text("startOfMessageBytes")+" "+mode.text("endOfMessageBytes"), "0B 1C0D")
	k.unsupported(mode != nil && !framed, "TCP frames other than MLLP's", "have the peer use MLLP, HTTP or files")
	k.unsupported(k.properties.is("dataTypeBinary"), "binary data as Base64",
		"use Uint8Array.fromBase64 and toBase64 in a transform")
	if mode.is("useMLLPv2") {
		settings.set("release", 2)
	}
	return settings
}

// plugins flags what an extension adds to a connector, such as TLS and authentication.
func (k connector) plugins() {
	for _, plugin := range k.properties.find("pluginProperties").all() {
		idle := plugin.text("authType") == "NONE" || plugin.isNot("enabled") || plugin.isNot("sslEnabled")
		k.unsupported(!idle, "the settings in "+kindOf(plugin), "use tls, with `ca` to demand client certificates")
	}
}

// folder returns the settings that say where a file connector's folder is.
func (k connector) folder(dir string) (settings object) {
	switch scheme := cmp.Or(strings.ToUpper(k.properties.text("scheme")), "FILE"); scheme {
	case "FILE":
		value := k.fixed("dir", dir)
		text, isText := value.(string)
		absoluteAndLocal := strings.HasPrefix(text, "/") && !strings.HasPrefix(text, "//")
		if isText && !absoluteAndLocal {
			value = k.variable(fmt.Sprintf("the folder of %s, which in Mirth is %q", k.place, text), k.name, "dir")
		}
		return object{{"dir", value}}
	case "SFTP":
		address, dir, _ := strings.Cut(dir, "/")
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			host, port = address, "22"
		}
		sftp := object{
			{"host", k.fixed("host", host)},
			{"port", k.port(port)},
			{"user", k.fixed("user", k.properties.text("username"))},
		}
		if k.properties.is("schemeProperties/keyAuth") {
			sftp.set("key", k.secret("key", "the path of the private key"))
		} else {
			sftp.set("password", k.secret("password", "the password"))
		}
		sftp.set("hostKey", k.secret("host key", "the server's public key"))
		return object{{"connection", k.connection("sftp", sftp)}, {"dir", k.fixed("dir", cmp.Or(dir, "."))}}
	default:
		k.unsupported(true, "importing a folder over "+scheme, "mount it, or give it an sftp or s3 connection")
		return object{{"dir", k.secret("dir", "the folder")}}
	}
}

// connection adds a connection to the project, and returns its name.
func (k connector) connection(kind string, settings object) string {
	name := k.project.connectionNames.claim(slug(k.Name+" "+k.name, ""), "-")
	k.project.connections.set(name, object{{kind, settings}})
	k.project.connected = append(k.project.connected, k.channel)
	return name
}
