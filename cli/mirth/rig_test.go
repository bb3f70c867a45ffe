package mirth

import (
	"encoding/base64"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ebb/engine"
	"ebb/engine/format/formats"
	scripts "ebb/engine/script"
	"ebb/eventlog/disk"
)

const admit = "MSH|^~\\&|LAB|NORTH|EHR|MAIN|20240102030405||ADT^A01|42|P|2.5\r" +
	"PID|1||123^^^H~456^^^X||Doe^Jane||19800102|F\rOBX|1|NM|A^a||1\rOBX|2|NM|B^b||2\r"

// tags writes pairs of a name and a text as elements. A text that starts with < is XML already.
func tags(pairs ...string) string {
	var out strings.Builder
	for i := 0; i < len(pairs); i += 2 {
		text := pairs[i+1]
		if !strings.HasPrefix(text, "<") {
			text = strings.ReplaceAll(html.EscapeString(text), "\r", "&#xd;")
		}
		fmt.Fprintf(&out, "<%[1]s>%[2]s</%[1]s>", pairs[i], text)
	}
	return out.String()
}

func step(kind string, pairs ...string) string {
	return tags("com.mirth.connect."+kind, tags(pairs...))
}
func javaScriptStep(code string) string { return step("JavaScriptStep", "script", code) }
func steps(all ...string) string        { return tags("transformer", tags("elements", strings.Join(all, ""))) }
func rules(all ...string) string        { return tags("filter", tags("elements", strings.Join(all, ""))) }

func typed(in, out, template string, all ...string) string {
	encoded := `<outboundTemplate encoding="base64">` + base64.StdEncoding.EncodeToString([]byte(template)) + "</outboundTemplate>"
	return tags("transformer",
		encoded+tags("inboundDataType", in, "outboundDataType", out, "elements", strings.Join(all, "")))
}

func source(transport, properties string, more ...string) string {
	return tags("sourceConnector", tags("transportName", transport, "properties", properties)+strings.Join(more, ""))
}

func listener(port, answer string, more ...string) string {
	return source("TCP Listener", tags(
		"listenerConnectorProperties", tags("host", "127.0.0.1", "port", port),
		"sourceConnectorProperties", tags("responseVariable", answer),
	), more...)
}

func reader(more ...string) string { return source("Channel Reader", "", more...) }

func sender(id, name, transport, properties string, more ...string) string {
	return tags("connector",
		tags("metaDataId", id, "name", name, "transportName", transport, "properties", properties)+strings.Join(more, ""))
}

func sink(id, name, template string, more ...string) string {
	return sender(id, name, "Channel Writer", tags("channelId", "none", "channelTemplate", template), more...)
}

func to(senders ...string) string { return tags("destinationConnectors", strings.Join(senders, "")) }

func channelXML(name string, parts ...string) string {
	return `<channel version="4.5.0">` + tags("id", "id-"+slug(name, ""), "name", name) + strings.Join(parts, "") + "</channel>"
}

func write(t testing.TB, dir, name, text string) string {
	t.Helper()
	file := filepath.Join(dir, name)
	if err := disk.WriteNew(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func readFile(t testing.TB, parts ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(parts...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func newProject(t testing.TB) string {
	dir := t.TempDir()
	write(t, dir, "ebb.yaml", "encryption: none\n")
	return dir
}

func importInto(t testing.TB, dir string, export string, messages ...string) Result {
	t.Helper()
	plan, err := Plan(dir, []string{write(t, t.TempDir(), "export.xml", export)}, messages)
	if err != nil {
		t.Fatal(err)
	}
	result, err := plan.Write()
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func validate(t *testing.T, dir string) {
	t.Helper()
	if _, err := engine.Validate(dir); err != nil {
		t.Fatal(err)
	}
}

// load imports an export whose first channel must be ready, and returns that channel's transform.
func load(t testing.TB, export string) *scripts.Transform {
	t.Helper()
	dir := newProject(t)
	c := importInto(t, dir, export).Channels[0]
	if !c.Ready {
		t.Fatalf("it is not ready: %v", c.Todo)
	}
	transform, err := scripts.LoadTransform(filepath.Join(dir, "channels", c.Name, "transform.js"))
	if err != nil {
		t.Fatal(err)
	}
	return transform
}

// run gives what each destination gets, "failed" for a failed one, and the sender's answer as "reply".
func run(t testing.TB, transform *scripts.Transform, message string) (map[string]string, error) {
	in := scripts.Input{Format: formats.Named("raw"), Body: []byte(message), CanReply: true, Source: "127.0.0.1:9",
		ID: func() uint64 { return 7 }}
	result, err := transform.Run(t.Context(), in)
	got := map[string]string{}
	for _, output := range result.Addressed {
		got[output.To] += string(output.Body)
		if output.Err != nil {
			got[output.To] = "failed"
		}
	}
	if result.Reply != nil {
		got["reply"] = string(result.Reply)
	}
	if head := result.ReplyHead; head != nil {
		got["head"] = fmt.Sprint(head.Status, head.Header)
	}
	return got, err
}
