package config_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	. "ebb/engine/config"
	"ebb/engine/config/calendar"
	"ebb/engine/connector"
	"ebb/engine/connector/file"
	"ebb/engine/connector/http"
	"ebb/engine/connector/mllp"
	_ "ebb/engine/connector/registry"
	"ebb/engine/format"
	"ebb/retention"
)

const (
	projectFile = "ebb.yaml"
	loopback    = "127.0.0.1"
	plain       = "encryption: none\n"
	keyed       = "encryption: { keys: [{ id: dev, file: ./keys/dev.key }] }\n"
	adtYAML     = "channels/adt/channel.yaml"
	day         = retention.Day
)

// tree maps a path in a project to its text. "-> TARGET" makes a symbolic link.
type tree map[string]string

var referenced = regexp.MustCompile(`[\w./-]+\.(ts|pem|key|creds)\b`)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t testing.TB, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	if target, ok := strings.CutPrefix(text, "-> "); ok {
		must(t, os.Symlink(target, path))
		return
	}
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

// write makes the project, and an empty file for each that it names by a relative path without "missing" in it.
func (files tree) write(t testing.TB) string {
	t.Helper()
	base, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	dir := filepath.Join(base, "project")
	put(t, filepath.Join(dir, projectFile), plain)
	for name, text := range files {
		put(t, filepath.Join(dir, name), text)
		for _, ref := range referenced.FindAllString(text, -1) {
			if !strings.Contains(ref, "missing") {
				put(t, filepath.Join(dir, filepath.Dir(name), ref), "")
			}
		}
	}
	return dir
}

func (files tree) load(t testing.TB) *Project {
	t.Helper()
	p, err := Load(files.write(t))
	must(t, err)
	return p
}

func full(t testing.TB) tree {
	for name, value := range map[string]string{"OLD_KEY": "k", "HOOK_KEY": "hook-key", "SIEM_PASSWORD": "pw\n", "ADMIN_PORT": "8480"} {
		t.Setenv(name, value)
	}
	files, root := tree{}, os.DirFS("testdata/full")
	must(t, fs.WalkDir(root, ".", func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		text, err := fs.ReadFile(root, path)
		files[path] = string(text)
		return err
	}))
	return files
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		g, _ := json.Marshal(got)
		w, _ := json.Marshal(want)
		t.Errorf("\n got %s\nwant %s", g, w)
	}
}

func TestDefaults(t *testing.T) {
	p := tree{adtYAML: "source: { mllp: { port: 2575 } }\ndestinations: [{ mllp: { port: 2576 } }]\n", "channels/b/channel.yaml": "source: { file: { dir: in } }"}.load(t)
	same(t, p.Limits, Limits{day, retention.Forever, 5 * time.Minute, 16 << 20, 256 << 20, 15 * time.Minute})
	same(t, p.Interval, time.Hour)
	same(t, p.AuditPeriod, retention.Forever)
	same(t, p.DataDir, p.Dir+"/.ebb/data")
	if !p.Encryption.None || p.Archive != nil || p.NATS != nil || p.Admin.Listen != nil || p.Log != nil {
		t.Errorf("something is on by default: %+v", p)
	}
	c := p.Channel("adt")
	same(t, c.Format, "hl7")
	same(t, c.Storage, StorageKeep)
	same(t, c.Retention, retention.Rule{Metadata: 30 * day})
	same(t, c.Origins, Origins{Default, Default, Default, Default, Default, Default, Default, Default})
	same(t, c.Source.Settings.(mllp.SourceSettings).Listener, connector.Listener{Endpoint: Endpoint{Host: loopback, Port: 2575}, MaxConnections: 1024, IdleTimeout: time.Minute})
	same(t, c.Source.String(), "mllp 127.0.0.1:2575")
	same(t, c.Destinations, []Destination{{
		Name: "mllp", Kind: "mllp", Retry: Retry{time.Second, 5 * time.Minute}, DestinationTraits: c.Destinations[0].Settings.Traits(),
		Settings: mllp.DestinationSettings{Endpoint: Endpoint{Host: loopback, Port: 2576}, Timeout: 30 * time.Second, Window: 1, Connections: 64},
	}})
	same(t, p.Channel("b").Source.Settings.(file.SourceSettings), file.SourceSettings{Dir: p.Dir + "/channels/b/in", MinAge: time.Second})
	same(t, p.Channel("b").Source.String(), "file channels/b/in")
}

func TestEveryProjectSetting(t *testing.T) {
	files := full(t)
	p := files.load(t)
	at := func(name string) string { return filepath.Join(p.Dir, name) }
	same(t, p.Encryption, Encryption{Keys: []Key{{ID: "old", Env: "OLD_KEY"}, {ID: "dev", File: at("dev.key")}}, Current: "dev"})
	same(t, p.Retention, retention.Rule{Block: true, Content: 7 * day, Metadata: 90 * day, Failed: 180 * day, Tenants: map[string]retention.Period{"acme": 30 * day, "0123": 365 * day}})
	same(t, p.Archive, &Archive{Dir: at("archive"), Keep: 7 * retention.Year})
	same(t, p.AuditPeriod, 2*retention.Year)
	same(t, p.Interval, 6*time.Hour)
	same(t, p.Limits, Limits{2 * day, 10 * retention.Year, 10 * time.Minute, 3 << 19, 1e9, time.Hour})
	same(t, p.Folders, []Folder{{"cache", nil, at("cache"), 7 * day, true, true, "ebb.yaml:16"}})
	same(t, p.Hooks, []Hook{
		{Name: "copy", Module: at("hook.ts"), Options: []byte(`{"file":"audit.jsonl"}`), Events: []string{"audit"}, Timeout: 2 * time.Second},
		{Name: "pager", Options: []byte("{}"), Events: HookEvents, Timeout: 10 * time.Second,
			Webhook: &Webhook{"https://pager.example/in", map[string]string{"X-Key": "hook-key"}, "t1", "json", 10 * time.Second, &TLS{CA: at("ca.pem")}}},
	})
	same(t, p.Forward, []Forward{
		{Name: "local", File: &ForwardFile{at("audit.jsonl")}},
		{Name: "soc", Syslog: &Endpoint{"soc.example", 6514, &TLS{CA: at("ca.pem"), ServerName: "logs.example"}}},
		{Name: "splunk", Webhook: &Webhook{"http://10.0.0.9:8088/c", map[string]string{}, "t2", "hec", 5 * time.Second, nil}},
	})
	same(t, p.NATS, &NATS{Endpoint{"127.0.0.1", 4222, nil}, []Subscriber{{"siem", "pw"}}})
	same(t, p.Admin, Admin{
		&Endpoint{"0.0.0.0", 8480, &TLS{Cert: at("cert.pem"), Key: at("key.pem"), CA: at("ca.pem")}},
		[]Token{{"ops", "operator", "0123", []string{"adt"}, []string{"acme"}}}, map[string]string{"ebb-ops": "operator"}, nil,
	})
	same(t, strings.Contains(p.Ready().Error(), "nats cannot be used together with log"), true)
	same(t, p.Log, &Log{[]string{"tls://n1.example:4222", "tls://n2.example:4222"}, at("ebb.creds"), &TLS{}, 5, "east"})
	same(t, len(p.Files), 4)
	same(t, p.Files[0], File{projectFile, fmt.Sprintf("%x", sha256.Sum256([]byte(files[projectFile]))), []string{
		"admin.port=ADMIN_PORT", "encryption.keys[0]=OLD_KEY", "hooks[1].webhook.headers.X-Key=HOOK_KEY", "nats.subscribers[0].password=SIEM_PASSWORD",
	}})
	same(t, p.Files[1].Path, adtYAML)
}

func TestEveryChannelSetting(t *testing.T) {
	p := full(t).load(t)
	at := func(name string) string { return filepath.Join(p.Dir, name) }
	adt, pair, retry := p.Channel("adt"), &TLS{Cert: at("cert.pem"), Key: at("key.pem")}, Retry{time.Second, 5 * time.Minute}
	same(t, adt.FormatValues["charset"], "8859/1")
	same(t, adt.Transform, at("channels/adt/transform.ts"))
	same(t, adt.Source.Settings.(mllp.SourceSettings), mllp.SourceSettings{
		Listener: connector.Listener{Endpoint: Endpoint{"::", 2575, pair}, MaxConnections: 8, IdleTimeout: 5 * time.Second}, EnhancedAck: true,
	})
	same(t, adt.Source.Where, "[::]:2575")
	for i := range adt.Destinations {
		adt.Destinations[i].Kind, adt.Destinations[i].DestinationTraits = "", DestinationTraits{}
	}
	same(t, adt.Destinations, []Destination{
		{Name: "lab", Settings: mllp.DestinationSettings{Endpoint: Endpoint{"lab.example", 2576, pair}, Timeout: 500 * time.Millisecond, Window: 64, Connections: 64}, Retry: Retry{2 * time.Second, 90 * time.Second},
			MaxAttempts: 9, HoldOnReject: true, Filter: at("channels/adt/filter.ts"), Transform: at("channels/adt/lab.ts")},
		{Name: "file", Settings: file.DestinationSettings{Dir: at("out")}, Retry: retry},
		{Name: "file-2", Settings: file.DestinationSettings{Dir: at("copy")}, Retry: retry},
		{Name: "http", Settings: http.DestinationSettings{URL: "https://api.example/in", Method: "PUT", Headers: map[string]string{"Accept": "text/plain"}, Timeout: 30 * time.Second, TLS: &TLS{}, Connections: 64}, Retry: retry},
	})
	same(t, adt.Hooks[0].Name, "adt+pager")
	same(t, adt.Hooks[0].Events, []string{"failed"})
	same(t, adt.Fields, []format.Spec{{Name: "mrn", Paths: []string{"PID.3.1", "MRG.1.1"}, Type: format.Text}, {Name: "facility", Paths: []string{"MSH.4.1"}, Type: format.Text}})
	same(t, append(adt.Index, adt.Tenant), []string{"mrn", "facility"})
	same(t, adt.Retention, retention.Rule{Block: true, Content: 7 * day, Metadata: 40 * day, Failed: 180 * day, Tenants: p.Retention.Tenants})
	same(t, adt.Storage, StorageKeep)
	same(t, adt.Origins, Origins{adtYAML + ":21", "ebb.yaml:7", adtYAML + ":21", "ebb.yaml:9", "ebb.yaml:10", adtYAML + ":22", "ebb.yaml:11", "ebb.yaml:12"})

	documents := p.Channel("documents")
	same(t, documents.Key, "id")
	same(t, documents.Source.Settings.(file.SourceSettings), file.SourceSettings{Dir: at("in"), KeepProcessed: true})
	same(t, documents.Retention, retention.Rule{Block: true, Content: 7 * day, Metadata: 90 * day, Failed: 180 * day})
	same(t, documents.Storage, StorageDropAfterDelivery)
	same(t, documents.Origins.Storage, "ebb.yaml:4")

	sessions := p.Channel("sessions")
	same(t, sessions.Source.Listens.Port, 8080)
	same(t, sessions.Refs, []Ref{{"docs", "documents"}})
	same(t, sessions.Retention, retention.Rule{Block: true, Failed: 180 * day, Field: "createdAt", After: 365 * day, Hold: "legalHold", Tenants: map[string]retention.Period{"zenith": 3 * day}})
	same(t, []string{sessions.Origins.Content, sessions.Origins.Metadata}, []string{Default, "channels/sessions/channel.yaml:13"})
}

var (
	wards = AddSection("wards", InProject, func(v Value) (names []string) {
		for _, item := range v.Scalars() {
			names = append(names, item.Text())
		}
		return names
	})
	ward = AddSection("ward", InChannel, func(v Value) string { return v.Among(v.Text(), "a ward", wards.From(v)) })
)

func TestSectionsOfOtherPackages(t *testing.T) {
	p := project("wards: [north, south]").with(adtYAML, "ward: south").load(t)
	same(t, wards.Of(p), []string{"north", "south"})
	same(t, ward.OfChannel(p.Channels[0]), "south")
	refuseAll(t, CodeInvalid, []refusal{{channel("ward: west"), "not a ward"}, {project("ward: west"), "unknown key"}})
	must(t, schemaOf(t, adtYAML).Validate(decode(t, "ward: south")))
}

func TestNightlyScheduleSkipsNoDay(t *testing.T) {
	zone, err := time.LoadLocation("America/Chicago")
	must(t, err)
	s, err := calendar.ParseSchedule("0 2 * * *")
	must(t, err)
	at := time.Date(2026, 1, 1, 0, 0, 0, 0, zone)
	for day := 1; day <= 365; day++ {
		at = s.Next(at, zone)
		same(t, at.YearDay(), day)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "source:\n  mllp:\n    port: 2575\nretention: 7d\n"
	wide := []byte{0xFF, 0xFE}
	for _, u := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(u), byte(u>>8))
	}
	t.Setenv("PORT", "2575")
	t.Setenv("PERIOD", "7d")
	for name, text := range map[string]string{
		"Windows":     "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":      string(wide),
		"quoted":      strings.Replace(clean, "2575", `"2575"`, 1),
		"markers":     "---\n" + clean + "---\n",
		"no last end": strings.TrimSpace(clean),
		"spelled out": strings.Replace(clean, "7d", "7 Days", 1),
		"variables":   "source: { mllp: { port: { env: PORT } } }\nretention:\n  env: PERIOD\n",
		"merged":      "<<: [{ retention: 1y, source: { mllp: { port: 2575 } } }]\nretention: 7d\n",
		"JSON":        `{"source": {"mllp": {"port": 2575}}, "retention": "7d"}`,
	} {
		t.Run(name, func(t *testing.T) {
			c := tree{adtYAML: text, "channels/README.md": "x", "channels/.git/HEAD": "x"}.load(t).Channels[0]
			same(t, c.Source.Listens.Port, 2575)
			same(t, c.Retention, retention.Rule{Metadata: 7 * day})
		})
	}
}

func TestUnsetSecretsStopOnlyWhatUsesThem(t *testing.T) {
	t.Setenv("BLANK", "")
	p := tree{projectFile: plain + "admin: { tokens: [{ name: a, role: admin, token: { env: EBB_TEST_UNSET } }] }\n",
		adtYAML: "destinations: [{ http: { url: { env: BLANK } } }]"}.load(t)
	same(t, p.Admin.Tokens[0].Token, "")
	same(t, len(p.Unset), 2)
	same(t, p.Ready().Error(), "ebb.yaml:2: admin.tokens[0].token is read from the environment variable EBB_TEST_UNSET, which is not set (CONFIG_INVALID)")
	same(t, p.Unset[1].Message, "destinations[0].http.url is read from the environment variable BLANK, which is empty")
}

func TestHookOptionsKeepWhatWasTyped(t *testing.T) {
	t.Setenv("WHO", "42")
	p := tree{adtYAML: "hooks: [{ module: h.ts, options: { a: 0123, b: 1.90, c: 123456789012345678901234567890, d: [True, ~, no, '7'], e: { env: WHO }, f: 2024-01-02, g: .inf } }]"}.load(t)
	h := p.Channels[0].Hooks[0]
	same(t, string(h.Options), `{"a":"0123","b":1.90,"c":123456789012345678901234567890,"d":[true,null,"no","7"],"e":"42","f":"2024-01-02","g":".inf"}`)
	same(t, []bool{h.Wants("audit"), h.Wants("failed")}, []bool{false, true})
}

func TestHookNamesSurviveReordering(t *testing.T) {
	a, b := "  - { module: copy.ts, options: { file: a } }\n", "  - { module: copy.ts, options: { file: b } }\n"
	before := tree{projectFile: plain + "hooks:\n" + a + b}.load(t).Hooks
	after := tree{projectFile: plain + "hooks:\n  - webhook: { url: 'http://localhost' }\n" + b + a}.load(t).Hooks
	same(t, []string{after[2].Name, after[1].Name}, []string{before[0].Name, before[1].Name})
	if before[0].Name == before[1].Name || !strings.HasPrefix(before[0].Name, "copy-") {
		t.Errorf("names %q and %q", before[0].Name, before[1].Name)
	}
}

func TestWhatLooksWrongButIsNot(t *testing.T) {
	for name, files := range map[string]tree{
		"chained channels":       {adtYAML: "destinations: [{ file: { dir: ../../x } }]", "channels/b/channel.yaml": "source: { file: { dir: ../../x } }"},
		"a rule on delivered":    {projectFile: plain + "folders: [{ name: out, dir: out, after: 7d }]", adtYAML: "destinations: [{ file: { dir: ../../out } }]"},
		"a folder's namesake":    {projectFile: plain + "folders: [{ name: c, dir: channels-old, after: 7d }]"},
		"one port, two hosts":    {projectFile: plain + "admin: { port: 80 }\nnats: { host: '::1', port: 80 }"},
		"forever, under a bound": {projectFile: plain + "limits: { maxRetention: 10y }", adtYAML: "retention: forever"},
		"a linked channel":       {"elsewhere/channel.yaml": "format: raw", "channels/adt": "-> ../elsewhere"},
		"groups with no port":    {projectFile: plain + "admin: { groups: { ops: viewer } }"},
		// The sweep reports this one, and the channels go on.
		"a file for an archive": {projectFile: keyed + "defaults: { retention: { archive: { dir: archive } } }", "archive": "x"},
	} {
		if _, err := Load(files.write(t)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// A cut inside a line must never leave a shorter period, or none, in force.
func TestFileCutShort(t *testing.T) {
	const whole = "# adt\nretention:\n  metadata: 3650 days\n"
	dir := tree{}.write(t)
	for n := range len(whole) {
		put(t, filepath.Join(dir, adtYAML), whole[:n])
		if p, err := Load(dir); err == nil && p.Channels[0].Retention.Metadata != 3650*day {
			t.Errorf("%q loads as %v", whole[:n], p.Channels[0].Retention)
		}
	}
}

func FuzzLoad(f *testing.F) {
	files := full(f)
	for name, text := range files {
		f.Add(text, name == projectFile)
	}
	dir := files.write(f)
	f.Fuzz(func(t *testing.T, text string, project bool) {
		name := adtYAML
		if project {
			name = projectFile
		}
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		defer put(t, filepath.Join(dir, name), files[name])
		if _, err := Load(dir); err != nil {
			if e, ok := errors.AsType[*Error](err); !ok || e.File == "" || e.Hint == "" {
				t.Errorf("%#v", err)
			}
		}
	})
}

func BenchmarkLoad200Channels(b *testing.B) {
	files := tree{}
	for i := range 200 {
		files[fmt.Sprintf("channels/c%d/channel.yaml", i)] = fmt.Sprintf("source:\n  file: { dir: ../../data/%d/in }\ntransform: ./t.ts\n"+
			"destinations:\n  - file: { dir: ../../data/%[1]d/out }\nfields: { mrn: PID.3.1 }\nindex: [mrn]\nretention: 7d\n", i)
	}
	dir := files.write(b)
	for b.Loop() {
		_, err := Load(dir)
		must(b, err)
	}
}
