package mirth

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ebb/engine"
)

func tcpSender(id, name string, more ...string) string {
	return sender(id, name, "TCP Sender", tags("remoteAddress", "lab.example", "remotePort", "2576", "template", encodedData,
		"destinationConnectorProperties", tags("queueEnabled", "true", "retryIntervalMillis", "10000")), more...)
}

func fileWriter(id, name, pattern string) string {
	return sender(id, name, "File Writer",
		tags("host", "${folder}/out", "outputPattern", pattern, "outputAppend", "true", "template", encodedData))
}

func pruning(pairs ...string) string {
	return tags("exportData", tags("metadata", tags("pruningSettings", tags(pairs...))))
}

func server(channels string, more ...string) string {
	return tags("serverConfiguration", tags("channels", channels)+strings.Join(more, ""))
}

func configurationMap(pairs ...string) (entries string) {
	for i := 0; i < len(pairs); i += 2 {
		entries += tags("entry", tags("string", pairs[i], "property", tags("value", pairs[i+1])))
	}
	return tags("configurationMap", entries)
}

func library(templates ...string) string {
	var all string
	for i := 0; i < len(templates); i += 2 {
		all += tags("codeTemplate",
			tags("id", templates[i], "name", templates[i], "properties", tags("type", "FUNCTION", "code", templates[i+1])))
	}
	return tags("codeTemplateLibraries",
		tags("codeTemplateLibrary", tags("includeNewChannels", "true", "codeTemplates", all)))
}

func TestAWholeServerBecomesAValidProject(t *testing.T) {
	const password = "hunter2"
	column := tags("metaDataColumn", tags("name", "MRN", "mappingName", "mrn"))
	export := server(
		channelXML("ADT → Lab", listener("6661", "Auto-generate (After source transformer)", steps(
			step("MapperStep", "variable", "mrn", "mapping", "msg['PID']['PID.3']['PID.3.1'].toString()"),
			javaScriptStep("// Kept.\n$c('site', shout($cfg('site')) + $('api.token')); router.routeMessage('Billing', msg);"),
		)), to(
			tcpSender("1", "Lab"),
			fileWriter("2", "Files", "${mrn}_${message.messageId}.hl7"),
			sender("3", "FHIR", "HTTP Sender", tags("host", "https://fhir.example/Patient/${mrn}", "method", "put", "content", `{"id":"${mrn}"}`,
				"contentType", "application/json", "useAuthentication", "true", "username", "ebb", "password", password)),
			sender("4", "Rows", "Database Writer",
				tags("url", "jdbc:postgresql://db.example/app?password="+password, "password", password,
					"query", "insert into visits (mrn) values (${mrn});")),
			sender("5", "Mail", "SMTP Sender", tags("smtpHost", "mail.example", "smtpPort", "587", "from", "ebb@example.org", "encryption", "TLS",
				"authentication", "true", "username", "ebb", "password", password, "to", "lab@example.org", "subject", "New ${mrn}", "body", "x",
				"cc", "${mrn}@example.org")),
			sender("6", "Next", "Channel Writer", tags("channelId", "id-billing", "channelTemplate", encodedData)),
		), tags("properties", tags("metaDataColumns", column)), pruning("pruneMetaDataDays", "30", "pruneContentDays", "7"))+
			channelXML("Billing", listener("6661", "None"), to(tcpSender("1", "Out")),
				tags("properties", tags("messageStorageMode", "METADATA")))+
			channelXML("Results", source("Database Reader", tags("url", "jdbc:mysql://localhost/lab", "updateMode", "3",
				"select", "select id from results where sent = 0", "update", "update results set sent = 1 where id = ${id}"),
				typed("XML", "HL7V2", "MSH|^~\\&|")), to(tcpSender("1", "Out"), sink("2", "Log", "x")))+
			channelXML("Drop",
				source("File Reader", tags("host", "/srv/in", "fileFilter", "*.hl7,*.txt", "afterProcessingAction", "MOVE",
					"pollConnectorProperties", tags("pollingType", "CRON", "cronJobs", tags("cronProperty", tags("expression", "0 0/5 6-20 ? * MON-FRI"))))),
				to(tcpSender("1", "Out")), tags("properties", tags("messageStorageMode", "DISABLED"))),
		configurationMap("folder", "/srv", "site", "north", "api.token", password),
		library("Shout", "function shout(s) { return upper(s); }", "Upper", "function upper(s) { return s.toUpperCase(); }",
			"Unused", "function nap() { java.lang.Thread.sleep(1); }"),
	)
	dir := newProject(t)
	for _, c := range importInto(t, dir, export).Channels {
		if !c.Ready {
			t.Errorf("%s: %v", c.Name, c.Todo)
		}
		for _, name := range c.Env {
			values := map[string]string{"BILLING_PORT": "6662", "ADT_LAB_ROWS_URL": "postgres://db.example/app",
				"RESULTS_SOURCE_URL": "mysql://localhost/lab"}
			t.Setenv(name, values[name]+strings.Repeat("x", max(0, 1-len(values[name]))))
		}
	}
	validate(t, dir)
	for file, wanted := range map[string][]string{
		"channels/adt-lab/channel.yaml": {
			"host: lab.example, port: 2576, plaintext: true", "retry: {initial: 10s, max: 10s}", "dir: /srv/out", "_{id}.hl7", "maxAttempts: 1",
			"values (:mrn)", "channel: billing", "mrn: PID.3.1", "content: 7d", "metadata: 30d", "content: keep",
		},
		"channels/adt-lab/source.transformer.mirth.js": {"channelMap.put(\"mrn\", msg['PID']['PID.3']['PID.3.1'].toString());", "// Kept."},
		"channels/adt-lab/transform.js":                {`site: "north"`, `env("API_TOKEN")`, "upper.mirth.js"},
		"channels/billing/channel.yaml": {"retention: forever", "no pruning",
			"content: dropAfterDelivery", "env: BILLING_PORT"},
		"channels/results/channel.yaml": {"where id = :id"},
		"channels/drop/channel.yaml":    {"keepProcessed: true", "expires there", "0/5 6-20 * * MON-FRI", "content: none"},
		"ebb.yaml":                      {"encryption: none\n", "postgres:", "smtp:"},
	} {
		for _, want := range wanted {
			if text := readFile(t, dir, file); !strings.Contains(text, want) {
				t.Errorf("%s lacks %q:\n%s", file, want, text)
			}
		}
	}
	_ = filepath.WalkDir(dir, func(file string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() && (strings.Contains(readFile(t, file), password) || strings.Contains(file, "unused")) {
			t.Errorf("%s has a password, or code that nothing calls", file)
		}
		return nil
	})
}

func TestWhatWouldDifferIsATodo(t *testing.T) {
	t.Parallel()
	inStep := func(code string) string {
		return channelXML("c", reader(steps(javaScriptStep("\n"+code))), to(tcpSender("1", "Lab")))
	}
	archiving := tags("pluginProperties", tags("entry", tags("string", "Data Pruner", "properties",
		`<property name="archiveEnabled">&lt;boolean&gt;true&lt;/boolean&gt;</property>`)))
	writesTo := func(name, other string) string {
		return channelXML(name, reader(), to(sender("1", "w", "Channel Writer", tags("channelId", "id-"+other))))
	}
	for want, export := range map[string]string{
		"source.transformer.mirth.js:3): it uses java: Ebb runs no Java": inStep("new java.util.Date()"),
		"Java package org": inStep("org.apache.commons.lang3.StringUtils.leftPad('a', 2)"),
		"share no state":   inStep("$gc('n', 1)"),
		"from a global map": server(inStep("$('n')"),
			tags("globalScripts", tags("entry", tags("string", "Deploy", "string", "globalMap.put('n', 1)")))),
		"sql lookup":                    inStep("DatabaseConnectionFactory.createDatabaseConnection('d', 'u', 'n', 'hunter2')"),
		"nothing defines fromLibrary":   inStep("fromLibrary()"),
		"XmlUtil.toJson":                inStep("XmlUtil.toJson(msg)"),
		"const in a loop":               inStep("for (var i = 0; i < 2; i++) { const a = i; }"),
		"cannot be read":                inStep("try {} catch (e if e) {}"),
		"reads the answer of Lab":       inStep("responseMap.get('Lab')"),
		"reads headers from the source": inStep("$('headers')"),
		"configuration map has no":      inStep("$cfg('site')"),
		"chosen at run time":            inStep("router.routeMessage(channelName, msg)"),
		"reads the answer of d1": channelXML("c", reader(),
			to(tcpSender("1", "Lab"), sink("2", "s", "${d1.message}"))),
		"`response` script": channelXML("c", reader(),
			to(tcpSender("1", "Lab", tags("responseTransformer", tags("elements", javaScriptStep("$c('a', msg)")))))),
		"Velocity's #if":                 channelXML("c", reader(), to(sink("1", "s", "#if($a)x#end"))),
		"neither appends nor overwrites": channelXML("c", reader(), to(fileWriter("1", "f", "all.hl7"))),
		"no DICOM Listener":              channelXML("c", source("DICOM Listener", "")),
		"no JMS Sender":                  channelXML("c", reader(), to(sender("1", "j", "JMS Sender", ""))),
		"no EDI/X12 data type":           channelXML("c", reader(typed("EDI/X12", "XML", ""))),
		"XsltStep":                       channelXML("c", reader(steps(step("XsltStep", "name", "x")))),
		"leaves each file": channelXML("c",
			source("File Reader", tags("host", "/srv/in", "afterProcessingAction", "NONE"))),
		"pruner archives": server(channelXML("c", reader(),
			pruning("pruneMetaDataDays", "30", "archiveEnabled", "true")), archiving),
		"no script at a start": channelXML("c", reader(), tags("deployScript", "globalMap.put('a', 1)")),
		"not in the export":    writesTo("c", "other"),
		"break the circle":     tags("list", writesTo("a", "c")+writesTo("c", "a")),
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			dir := newProject(t)
			channels := importInto(t, dir, export).Channels
			c := channels[len(channels)-1]
			if c.Ready || !slices.ContainsFunc(c.Todo, func(todo Todo) bool { return strings.Contains(todo.Where+": "+todo.Why, want) }) {
				t.Errorf("got %v", c.Todo)
			}
			if _, err := engine.Validate(dir); err == nil || len(c.Env) == 0 && !strings.Contains(err.Error(), "channel c is not ready") {
				t.Errorf("the channel would start: %v", err)
			}
			if code, _ := os.ReadFile(filepath.Join(dir, "channels/c/source.transformer.mirth.js")); strings.Contains(string(code), "hunter2") {
				t.Error("a password was copied")
			}
		})
	}
}

func TestAnImportOverwritesNothing(t *testing.T) {
	t.Setenv("ADT_2_ROWS_URL", "postgres://localhost/app")
	dir := t.TempDir()
	own := map[string]string{
		"channels/adt/channel.yaml": "source: { mllp: { port: 6661 } }\n",
		"mirth/shout.mirth.js":      "// mine\n",
	}
	for name, text := range own {
		write(t, dir, name, text)
	}
	write(t, dir, "ebb.yaml", "connections: # mine\n    mine: { sqlite: { file: ./ebb.yaml } }\nencryption: none\n")
	rows := sender("1", "Rows", "Database Writer",
		tags("url", "jdbc:postgresql://localhost/app", "query", "select ${message.rawData}"))
	export := server(channelXML("ADT", reader(steps(javaScriptStep("shout()"))), to(rows)),
		library("Shout", "function shout() {}"))
	if c := importInto(t, dir, export).Channels[0]; c.Name != "adt-2" || !c.Ready {
		t.Fatalf("got %+v", c)
	}
	validate(t, dir)
	own["ebb.yaml"] = readFile(t, dir, "ebb.yaml")
	own["channels/adt-2/source.transformer.mirth.js"] = "// edited\n"
	if err := os.WriteFile(filepath.Join(dir, "channels/adt-2/source.transformer.mirth.js"), []byte("// edited\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if c := importInto(t, dir, export).Channels[0]; c.Name != "adt-2" || !c.Kept {
		t.Errorf("a second import gave %+v", c)
	}
	for name, want := range own {
		if got := readFile(t, dir, name); got != want {
			t.Errorf("%s is now %q", name, got)
		}
	}
}

func TestAnExportIsReadHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	export := channelXML("Niño", reader(steps(javaScriptStep("$c('a', $cfg('a b'))\n"))), to(sink("1", "out", "${a}")))
	export = strings.Replace(export, "${a}", "${a}&#xb;", 1)
	utf16 := "\xff\xfe"
	for _, r := range export {
		utf16 += string([]byte{byte(r), byte(r >> 8)})
	}
	for _, saved := range []string{
		"\ufeff" + strings.ReplaceAll(export, "\n", "\r\n"), utf16,
		`<?xml version="1.0" encoding="ISO-8859-1"?>` + strings.ReplaceAll(export, "ñ", "\xf1"),
		tags("channelGroup", tags("channels", export)),
	} {
		dir := newProject(t)
		files := []string{write(t, dir, "export.xml", saved),
			write(t, dir, "map.properties", "# note\na\\ b = c\\:\\\n  \\u00e9\n")}
		plan, err := Plan(dir, files, nil)
		if err != nil {
			t.Fatal(err)
		}
		if code := plan.project.files["channels/nino/transform.js"]; !strings.Contains(code, `"a b": "c:é"`) || !strings.Contains(code, "\v") {
			t.Errorf("got %s", code)
		}
	}
}

func TestABadExportIsRefused(t *testing.T) {
	t.Parallel()
	whole := channelXML("c", reader())
	for want, export := range map[string]string{
		"not XML":                "MSH|^~\\&|",
		"unexpected EOF":         whole[:len(whole)/2],
		"nested over":            strings.Repeat("<channel>", 1000),
		"DOCTYPE":                `<!DOCTYPE channel [<!ENTITY a "b">]>` + whole,
		"<html> is not":          "<html/>",
		"from Mirth 2.2":         tags("channel", tags("version", "2.2.1")),
		"no source connector":    "<channel/>",
		"give it with --message": "<message/>",
		"no channel in it":       "<list/>",
	} {
		_, err := Plan(t.TempDir(), []string{write(t, t.TempDir(), "export.xml", export)}, nil)
		if _, ok := errors.AsType[*InputError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	huge := write(t, t.TempDir(), "huge.xml", "")
	if err := os.Truncate(huge, maxFile+1); err != nil {
		t.Fatal(err)
	}
	if _, err := Plan(t.TempDir(), []string{huge}, nil); err == nil || !strings.Contains(err.Error(), "over 256 MiB") {
		t.Errorf("got %v", err)
	}
}
