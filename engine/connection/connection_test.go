package connection_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ebb/engine/config"
	"ebb/engine/connection/servertest"
	"ebb/engine/connector"
	"ebb/engine/connector/connectortest"
	"ebb/engine/enginetest"
)

func has(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
	if strings.Contains(text, servertest.Secret) {
		t.Errorf("a secret is in:\n%s", text)
	}
}

func TestValidateSaysWhatIsWrongWithEachConnection(t *testing.T) {
	t.Parallel()
	ebb := enginetest.Build(t)
	partner, mail := servertest.NewSFTP(t), servertest.NewSMTP(t)
	media := servertest.NewS3(t).NewBucket("media", servertest.Plain)
	otherKey := filepath.Join(t.TempDir(), "key")
	otherPublic := servertest.WriteKey(t, otherKey)
	closed := fmt.Sprint(enginetest.FreePort())
	cases := []struct{ yaml, old, with, want string }{
		{partner.YAML(), "", "", ": ok"},
		{partner.YAML(), partner.HostKey, "[127.0.0.1]:22 " + partner.HostKey + " a comment", ": ok"},
		{partner.YAML(), partner.HostKey, otherPublic, "may be another server"},
		{partner.YAML(), partner.Key, otherKey, "refused the login"},
		{partner.YAML(), partner.Key, filepath.Join(partner.Dir, "authorized"), "not a private key"},
		{partner.YAML(), fmt.Sprintf("key: %q", partner.Key), "password: " + servertest.Secret, "refused the login"},
		{partner.YAML(), fmt.Sprint("port: ", partner.Port), "port: " + closed, "connection refused"},
		{media.YAML(), "", "", ": ok"},
		{media.YAML(), servertest.Secret, servertest.Secret + "-old", "the secretKey is wrong"},
		{media.YAML(), "accessKey: ebb", "accessKey: other", "does not know the accessKey"},
		{media.YAML(), "bucket: media", "bucket: other", `no bucket "other"`},
		{media.YAML(), fmt.Sprint(media.Port), closed, "connection refused"},
		{mail.YAML(), "", "", ": ok"},
		{mail.YAML(), servertest.Secret, servertest.Secret + "-old", "refused the login"},
		{mail.YAML(), fmt.Sprint(mail.Port), closed, "connection refused"},
	}
	settings := "connections:\n"
	for i, c := range cases {
		settings += fmt.Sprintf("  c%d: %s\n", i, strings.Replace(c.yaml, c.old, c.with, 1))
	}
	result := ebb.Run(t, enginetest.New(t, settings).Dir, "validate", "--connect")
	for i, c := range cases {
		has(t, regexp.MustCompile(fmt.Sprintf(` c%d: .*`, i)).FindString(result.Stdout), c.want)
	}
	if result.Exit != 1 || len(mail.Mails()) != 0 {
		t.Errorf("%+v", result)
	}

	t.Run("a missing host key", func(t *testing.T) {
		line := fmt.Sprintf("hostKey: %q", partner.HostKey)
		p := enginetest.New(t, "connections: { partner: "+strings.Replace(partner.YAML(), ", "+line, "", 1)+" }")
		for args, want := range map[string]string{"validate": "validate --connect", "start": "validate --connect", "validate --connect": line} {
			result := ebb.Run(t, p.Dir, strings.Fields(args)...)
			has(t, result.Stdout+result.Stderr, want)
			if result.Exit == 0 {
				t.Errorf("%s passed", args)
			}
		}
	})
}

func TestRefusesUnsafeSettings(t *testing.T) {
	t.Parallel()
	const connections = `connections:
  media: { s3: { endpoint: "http://127.0.0.1:9", bucket: media, accessKey: a, secretKey: b } }
  alias: { s3: { endpoint: "http://127.0.0.1:9", bucket: media, accessKey: c, secretKey: d } }
  mail: { smtp: { host: mail.example.org, from: ebb@example.org } }
`
	for _, c := range []struct{ settings, channel, want string }{
		{`  x: { s3: { endpoint: "http://s3.example.org", bucket: media, accessKey: a, secretKey: b } }`, "", "in the clear"},
		{`  x: { s3: { endpoint: "https://s3.example.org/media", bucket: media, accessKey: a, secretKey: b } }`, "", "more than a host"},
		{`  x: { s3: { endpoint: "https://s3.example.org", bucket: media } }`, "", "accessKey is missing"},
		{`  x: { smtp: { host: mail.example.org, from: ebb@example.org, tls: false } }`, "", "in the clear"},
		{`  x: { sftp: { host: sftp.example.org, user: ebb, password: p, hostKey: "ssh-ed25519 AAAA" } }`, "", "not a public key"},
		{"defaults: { retention: { archive: { connection: mail, dir: a } } }", "", "a connection to smtp"},
		{"defaults: { retention: { archive: { connection: media, dir: a/ } } }", "source: { file: { connection: alias, dir: /a/adt } }", "in the archive folder"},
		{"", "source: { file: { connection: media, dir: in } }\ndestinations: [{ file: { connection: alias, dir: in/ } }]", "own source folder"},
		{"", "source: { file: { connection: media, dir: ../../in } }", "has .. in it"},
		{"", `destinations: [{ smtp: { connection: mail, to: "a@example.org, b@example.org" } }]`, "not one mail address"},
	} {
		p := enginetest.New(t, connections+c.settings, "adt", "format: hl7\n"+c.channel)
		_, err := config.Load(p.Dir)
		has(t, fmt.Sprint(err), c.want)
	}
}

func TestAlarmsAreMailed(t *testing.T) {
	t.Parallel()
	mail, partner := servertest.NewSMTP(t), servertest.NewSFTP(t)
	partner.Kill()
	enginetest.New(t, fmt.Sprintf("connections: { mail: %s, partner: %s }\n", mail.YAML(), partner.YAML())+
		"notify: [{ name: team, smtp: { connection: mail, to: [ops@example.org] } }]",
		"adt", fmt.Sprintf("format: hl7\nsource: { file: { connection: partner, dir: %q, every: 20ms } }", t.TempDir())).Start()
	told := func(text string) {
		connectortest.Eventually(t, text, func() bool { return strings.Contains(strings.Join(mail.Mails(), ""), text) })
	}
	told("Subject: Ebb: source-unreadable raised adt")
	has(t, strings.ReplaceAll(strings.Join(mail.Mails(), ""), "=\r\n", ""), "connection refused")
	partner.Start()
	told("Subject: Ebb: source-unreadable ended adt")
}

func TestAMasterKeyFromVault(t *testing.T) {
	t.Parallel()
	vault := servertest.NewVault(t)
	ebb := enginetest.Build(t).With(vault.Env...)
	p := enginetest.New(t, "", "adt", "format: hl7")
	if err := errors.Join(vault.Put("secret/ebb", "key="+p.Key.String()), os.Remove(p.Path("dev.key"))); err != nil {
		t.Fatal(err)
	}
	const settings = "encryption: { keys: [{ id: prod, command: [vault, kv, get, -field=key, secret/ebb] }] }\n"
	p.Write("ebb.yaml", settings)
	p.Write("one.hl7", enginetest.ADT(1, "north", "M1"))
	ebb.Must(t, p.Dir, "send", "adt", "one.hl7")

	// A running engine outlives Vault, through sweeps and edits.
	running := ebb.Start(t, p.Dir)
	vault.Kill()
	p.Write("ebb.yaml", settings+"defaults: { retention: 90d }\n")
	said := ebb.Must(t, p.Dir, "retention") + ebb.Must(t, p.Dir, "policy") + ebb.Must(t, p.Dir, "audit", "--json")
	has(t, said+ebb.Must(t, p.Dir, "messages", "show", "1", "--content"), "90d", "M1")
	running.Stop()

	refused := ebb.Run(t, p.Dir, "messages")
	has(t, refused.Stderr, `master key "prod"`, "vault ended with exit status")
	if said += running.Log.String(); refused.Exit != 3 || strings.Contains(said, p.Key.String()) {
		t.Errorf("exit %d, after:\n%s", refused.Exit, said)
	}
}

func TestEachDestinationHasItsOwnAlarm(t *testing.T) {
	t.Parallel()
	first, second := servertest.NewSFTP(t), servertest.NewSFTP(t)
	first.Kill()
	second.Kill()
	const destination = "  - { name: %[1]s, file: { connection: %[1]s, dir: %[2]q }, retry: { initial: 20ms, max: 20ms } }\n"
	p := enginetest.New(t, fmt.Sprintf("connections: { a: %s, b: %s }", first.YAML(), second.YAML()),
		"adt", "format: hl7\ndestinations:\n"+fmt.Sprintf(destination, "a", t.TempDir())+fmt.Sprintf(destination, "b", t.TempDir())).Start()
	await := func(want ...string) {
		connectortest.Eventually(t, fmt.Sprint("alarms for ", want), func() bool {
			var names []string
			for _, a := range enginetest.Must(p.Status(t.Context())).Alarms {
				if a.Code == connector.AlarmUndeliverable {
					names = append(names, a.Destination)
				}
			}
			slices.Sort(names)
			return slices.Equal(names, want)
		})
	}
	p.Put("adt", enginetest.ADT(1, "north", "M1"))
	await("a", "b")
	first.Start()
	await("b")
}

func TestAnOutageIsNotClearedByAStop(t *testing.T) {
	t.Parallel()
	ebb := enginetest.Build(t)
	mail, partner := servertest.NewSMTP(t), servertest.NewSFTP(t)
	mail.Kill()
	partner.Kill()
	p := enginetest.New(t,
		fmt.Sprintf("connections: { mail: %s, partner: %s, app: { sqlite: { file: ./missing.db } } }", mail.YAML(), partner.YAML()),
		"adt", `format: hl7
source: { file: { connection: partner, dir: /out } }
destinations:
  - { name: mail, smtp: { connection: mail, to: [lab@example.org] } }
  - { name: copy, file: { connection: partner, dir: /in } }
  - { name: rows, sql: { connection: app, statement: "insert into visits values (:id)" } }`)
	p.Write("one.hl7", enginetest.ADT(1, "north", "M1"))
	running := ebb.Start(t, p.Dir)
	ebb.Must(t, p.Dir, "send", "adt", "one.hl7")
	await := func(destinations, sources int) {
		connectortest.Eventually(t, fmt.Sprint(destinations+sources, " alarms"), func() bool {
			status := ebb.Run(t, p.Dir, "status", "--json").Stdout
			return strings.Count(status, connector.AlarmUndeliverable) == destinations && strings.Count(status, connector.AlarmUnreadable) == sources
		})
	}
	await(3, 1)
	ebb.Must(t, p.Dir, "channel", "pause", "adt", "--destination", "mail")
	await(2, 1)
	ebb.Must(t, p.Dir, "channel", "stop", "adt")
	await(0, 0)
	ebb.Must(t, p.Dir, "channel", "resume", "adt", "--destination", "mail")
	ebb.Must(t, p.Dir, "channel", "resume", "adt")
	await(3, 1)
	running.Stop()
	if log := running.Log.String(); strings.Contains(log, "alarm cleared") || !strings.Contains(log, "alarm withdrawn") {
		t.Errorf("nothing was mended, and the log is:\n%s", log)
	}
}

func TestAMistypedFolderOnAServerIsReported(t *testing.T) {
	t.Parallel()
	ebb, partner, dir := enginetest.Build(t), servertest.NewSFTP(t), t.TempDir()
	p := enginetest.New(t,
		fmt.Sprintf("connections: { partner: %s }\nfolders: [{ name: scans, connection: partner, dir: %s/scnas, after: 1d }]", partner.YAML(), dir),
		"adt", fmt.Sprintf(`format: hl7
source: { file: { connection: partner, dir: %[1]s/uot, every: 20ms } }
destinations: [{ file: { connection: partner, dir: %[1]s/ni } }]`, dir))
	result := ebb.Run(t, p.Dir, "validate", "--connect")
	has(t, result.Stdout, "uot: the server has no such folder", "ni does not exist, so Ebb will make it", "scnas is missing")
	p.Start()
	alarmed := func() bool {
		return strings.Contains(fmt.Sprint(enginetest.Must(p.Status(t.Context())).Alarms), "no such folder")
	}
	connectortest.Eventually(t, "an alarm", alarmed)
	if err := os.Mkdir(dir+"/uot", 0o700); err != nil || result.Exit != 1 {
		t.Fatalf("validate gave exit %d; %v", result.Exit, err)
	}
	connectortest.Eventually(t, "the alarm's end", func() bool { return !alarmed() })
	ebb.Must(t, p.Dir, "validate", "--connect")
}

func TestASourceLeavesNoVersionOrTheReceiptSaysSo(t *testing.T) {
	t.Parallel()
	ebb, server := enginetest.Build(t), servertest.NewS3(t)
	for name, left := range map[string][]string{"removed": {"in/b.txt", "in/b.txt"}, "kept": {"in/b.txt", "in/b.txt", "in/processed/a.hl7"}} {
		bucket := server.NewBucket(name, servertest.Lockable)
		p := enginetest.New(t, "connections: { media: "+bucket.YAML()+" }", "adt", enginetest.ADTFields+
			fmt.Sprintf(`source: { file: { connection: media, dir: in/, pattern: "*.hl7", minAge: 0s, keepProcessed: %t } }`, name == "kept"))
		for _, key := range []string{"in/a.hl7", "in/a.hl7", "in/b.txt", "in/b.txt"} {
			bucket.Put(key, enginetest.ADT(1, "north", "M1"))
		}
		ebb.Must(t, p.Dir, "start", "--once")
		if keys := bucket.Versions(""); !slices.Equal(keys, left) {
			t.Errorf("%s: the bucket has %q", name, keys)
		}
		ebb.Must(t, p.Dir, "purge", "--where", "mrn=M1", "--reason", "asked", "--yes")

		bucket.Put("in/locked.hl7", enginetest.ADT(2, "north", "M2"))
		bucket.Lock("in/locked.hl7", true)
		ebb.Must(t, p.Dir, "start", "--once")
		result := ebb.Run(t, p.Dir, "purge", "--where", "mrn=M2", "--reason", "asked", "--yes", "--json")
		has(t, result.Stdout, "adt/versions", "keeps old versions")
		if result.Exit == 0 {
			t.Errorf("%s: the purge is complete, and the bucket has %q", name, bucket.Versions(""))
		}
	}
}
