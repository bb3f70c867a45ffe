package mirth

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"
)

func TestScriptsGiveWhatMirthGave(t *testing.T) {
	t.Parallel()
	var file struct {
		Scripts []struct {
			Value, Step, Template, Message string
			Types                          []string
			Gives                          *string
		}
	}
	if err := yaml.Unmarshal([]byte(readFile(t, "testdata", "scripts.yaml")), &file); err != nil || len(file.Scripts) == 0 {
		t.Fatal(err)
	}
	for _, s := range file.Scripts {
		code, template := s.Step, encodedData
		if s.Value != "" {
			if !strings.Contains(s.Value, "return ") {
				s.Value = "return " + s.Value
			}
			code, template = "$c('out', '' + (function () {"+s.Value+"})());", "${out}"
		}
		types := append(s.Types, "HL7V2", "HL7V2")
		transformer := typed(types[0], types[1], s.Template, javaScriptStep(code))
		t.Run("", func(t *testing.T) {
			t.Parallel()
			transform := load(t,
				channelXML("c", reader(transformer), to(sink("1", "out", template, typed("RAW", "RAW", "")))))
			got, err := run(t, transform, s.Message)
			if (err != nil) != (s.Gives == nil) || s.Gives != nil && got["out"] != *s.Gives {
				t.Errorf("%s\ngave %q, %v\nwant %q", code, got["out"], err, *cmp.Or(s.Gives, new("a failure")))
			}
		})
	}
}

func TestOnlyRhinosSyntaxIsRewritten(t *testing.T) {
	t.Parallel()
	for before, after := range map[string]string{
		"for each (var o in msg..OBX) { /* a..b */ }": "for (var o of E4X.each(msg.descendants('OBX'))) { /* a..b */ }",
		"a.@id = a.@['x' + 1] + a..@b + a.*":          "a['@id'] = a['@' + ('x' + 1)] + a.descendants('@b') + a['*']",
		"a.ns::b.@*::c":                               "a[E4X.name(ns, 'b')]['@' + E4X.name('*', 'c')]",
		"default xml namespace = 'u';":                "E4X.defaultNamespace = 'u';",
		"x = <a b={1}>`${y}\n</a>;":                   "x = new XML(`<a b=${E4X.attribute(1)}>\\`$${E4X.content(y)}\n</a>`);",
		"x = <><![CDATA[{<]]></>":                     "x = new XMLList(`<><![CDATA[{<]]></>`)",
		// None of these is E4X.
		`if (a <b && c> d) /a..<b>/.test('x.@y' + "for each") // <a>`:  "",
		"n = 1..toFixed() / 2 / i++ < j << 2; switch (n) { default: }": "",
		"for (k in each) o.default = k in p":                           "",
	} {
		if got, err := rewrite(before); got != cmp.Or(after, before) || err != nil {
			t.Errorf("%s\nbecame %s, %v", before, got, err)
		}
	}
	if got, _ := rewrite("a();\x00b();"); !strings.HasSuffix(got, "b();") {
		t.Errorf("the code after a NUL was dropped: %q", got)
	}
	for _, broken := range []string{"x = <a>", "'open", "f(", ")", "a.", strings.Repeat("(", 10_000)} {
		if _, err := rewrite(broken); err == nil {
			t.Errorf("%.20s was accepted", broken)
		}
	}
}

func iterator(kind, target, index, children string, more ...string) string {
	return step(kind, "properties", tags(append(more, "target", target, "indexVariable", index, "children", children)...))
}

func rule(operator, field, condition string, values ...string) string {
	var list string
	for _, value := range values {
		list += tags("string", value)
	}
	return step("RuleBuilderRule", "operator", operator, "field", field, "condition", condition, "values", list)
}

func TestAChannelRunsInMirthsOrder(t *testing.T) {
	t.Parallel()
	const sex = "msg['PID']['PID.8']['PID.8.1'].toString()"
	writer := func(id, name, code string, more ...string) string {
		return sender(id, name, "JavaScript Writer", tags("script", code), more...)
	}
	oldMapper := tags("transformer", tags("steps", tags("step", tags("type", "Mapper", "data",
		tags("entry", tags("string", "Variable", "string", "a"), "entry", tags("string", "Mapping", "string", sex),
			"entry", tags("string", "RegularExpressions", "list",
				tags("string-array", tags("string", "'F'", "string", "'f'"))))))))
	everyOBX := func(every string) string {
		first := rule("", "msg['OBX'][i]['OBX.1']['OBX.1.1'].toString()", "EQUALS", "'1'")
		return rules(iterator("IteratorRule", "msg['OBX']", "i", first, "intersectIterations", every))
	}
	type outputs = map[string]string
	for name, c := range map[string]struct {
		parts []string
		want  outputs
	}{
		"mappers": {[]string{reader(steps(
			step("MapperStep", "variable", "a", "mapping", sex, "replacements",
				tags("pair", tags("left", "'(F)'", "right", "'$1emale'"))),
			step("MapperStep", "variable", "b", "mapping", "msg['OBX'][7]['x'].toString();", "defaultValue", "'none'"),
			step("MapperStep", "variable", "c", "mapping", "1 + 1 // two"),
			step("MapperStep", "variable", "d", "mapping", "1", "enabled", "false"),
		)), to(sink("1", "out", "$a ${b} $c ${d} [$!d] ${message.messageId} $5"))}, outputs{"out": "Female none 2.0 ${d} [] 7 $5"}},
		"a step from before 3.5": {[]string{reader(oldMapper), to(sink("1", "out", "${a}"))}, outputs{"out": "f"}},
		"iterators": {[]string{reader(typed("HL7V2", "HL7V2", "MSH|^~\\&|x", iterator("IteratorStep", "msg['OBX']", "i",
			step("MapperStep", "variable", "v", "mapping", "msg['OBX'][i]['OBX.5']['OBX.5.1'].toString()")+
				iterator("IteratorStep", "msg['PID']['PID.3']", "j", step("MessageBuilderStep",
					"messageSegment", "tmp['ZOB'][i]['ZOB.3'][j]['ZOB.3.1']", "mapping", "msg['PID']['PID.3'][j]['PID.3.1'].toString()"))),
			javaScriptStep("tmp.MSH['MSH.3'] = JSON.stringify($('v'))"),
		)), to(sink("1", "out", encodedData))}, outputs{"out": "MSH|^~\\&|[\"1\",\"2\"]\rZOB|||123~456\rZOB|||123~456\r"}},
		"rules": {[]string{reader(), to(
			sink("1", "or", "yes",
				rules(rule("", sex, "EXISTS"), rule("OR", sex, "NOT_EXIST"), rule("AND", sex, "EQUALS", "'M'"))),
			sink("2", "and", "yes", rules(rule("", sex, "NOT_EQUAL", "'M'", "'U'"), rule("AND", sex, "NOT_CONTAIN", "'F'"))),
			sink("3", "any", "yes", everyOBX("false")), sink("4", "every", "yes", everyOBX("true")),
		)}, outputs{"or": "yes", "any": "yes"}},
		"the destination set": {[]string{reader(steps(
			step("DestinationSetFilterStep", "behavior", "REMOVE", "metaDataIds", tags("int", "1"), "field", sex,
				"condition", "EXISTS"),
			javaScriptStep("$c('name', 'B'); destinationSet.remove($('name'))"),
		)), to(sink("1", "A", "a"), sink("2", "B", "b"), sink("3", "C", "c"))}, outputs{"c": "c"}},
		"chains": {[]string{tags("preprocessingScript", "$c('n', 'pre'); return message.replace('Doe', 'Roe');"),
			reader(), to(
				sink("1", "a", "${n}", steps(javaScriptStep("$c('n', $('n') + msg.PID['PID.5']['PID.5.1'])"))),
				sink("2", "b", "${n}"), sink("3", "c", "", steps(javaScriptStep("throw 'no'"))), sink("4", "d", "never"),
				sink("5", "e", "${n}", tags("waitForPrevious", "false")),
			)}, outputs{"a": "preRoe", "b": "preRoe", "c": "failed", "d": "failed", "e": "pre"}},
		"a writer's answer": {
			[]string{listener("6661", "d1"),
				to(writer("1", "w", "alerts.sendAlert('look'); return 'OK ' + connectorMessage.getMessageId()"))},
			outputs{"w": admit, "reply": "OK 7", "alerts": "look"},
		},
		"the postprocessor's answer": {
			[]string{listener("6661", "Postprocessor"), tags("postprocessingScript", "return $('w').getMessage() + '!'"),
				to(writer("1", "w", "return 'a'"))},
			outputs{"w": admit, "reply": "a!"},
		},
		"an answer over HTTP": {
			[]string{source("HTTP Listener", tags(
				"listenerConnectorProperties", tags("port",
					"8080"), "responseStatusCode", "${code}", "responseContentType", "text/xml",
				"responseHeaders", tags("entry", tags("string", "Ward", "list", tags("string", "${ward}"))),
			)), to(writer("1", "w", "$c('code', '201'); $c('ward', '3W')"))},
			outputs{"w": admit, "head": "201 map[Content-Type:[text/xml; charset=UTF-8] Ward:[3W]]"},
		},
		"a postprocessor that fails": {[]string{reader(), tags("postprocessingScript", "null.x"),
			to(sink("1", "out", "x"))}, outputs{"out": "x"}},
		"a filtered message's ACK": {
			[]string{listener("6661", "Auto-generate (After source transformer)", rules(rule("", sex, "NOT_EXIST"))),
				to(sink("1", "out", "x"))},
			outputs{"reply": "MSH|^~\\&|EHR|MAIN|LAB|NORTH|TIME||ACK^A01^ACK|TIME|P|2.5\rMSA|AR|42|Message Rejected.\r"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got, err := run(t, load(t, channelXML("c", c.parts...)), admit)
			for key, text := range got {
				got[key] = regexp.MustCompile(`\d{14}\.\d{3}`).ReplaceAllString(text, "TIME")
			}
			if err != nil || !maps.Equal(got, c.want) {
				t.Errorf("got %q, %v\nwant %q", got, err, c.want)
			}
		})
	}
}

func TestASourceThatThrowsIsAnsweredAE(t *testing.T) {
	t.Parallel()
	source := listener("6661", "Auto-generate (After source transformer)", steps(javaScriptStep("null.x")))
	got, err := run(t, load(t, channelXML("c", source, to(sink("1", "out", "x")))), admit)
	if err == nil || !strings.HasPrefix(err.Error(), "source.transformer.mirth.js:2:") || !strings.Contains(got["reply"], "MSA|AE|42|") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestXMLInJSONFollowsTheExportsVersion(t *testing.T) {
	t.Parallel()
	code := javaScriptStep("$c('out', JSON.stringify({ sex: msg['PID']['PID.8']['PID.8.1'] }))")
	for version, want := range map[string]string{"3.4.1": `{"sex":"F"}`, "4.5.0": "{}"} {
		export := strings.Replace(channelXML("c", reader(steps(code)), to(sink("1", "out", "${out}"))), "4.5.0", version, 1)
		if got, err := run(t, load(t, export), admit); got["out"] != want {
			t.Errorf("%s gave %q, %v", version, got, err)
		}
	}
}

func TestTheModuleHasEveryNameThatTheImportAccepts(t *testing.T) {
	t.Parallel()
	var code strings.Builder
	for _, name := range defined {
		fmt.Fprintf(&code, "%s;\n", name) // it throws if there is none
	}
	for name, all := range members {
		for _, member := range all {
			fmt.Fprintf(&code, "if (%[1]s.%[2]s === undefined) throw '%[1]s.%[2]s';\n", name, member)
		}
	}
	if _, err := run(t, load(t, channelXML("c", reader(steps(javaScriptStep(code.String()))))), admit); err != nil {
		t.Errorf("a name or a member is missing: %v", err)
	}
}

// BenchmarkTransformer takes a result with ten observations through a typical JavaScript step.
func BenchmarkTransformer(b *testing.B) {
	transform := load(b, channelXML("c", reader(steps(javaScriptStep(`
		msg['MSH']['MSH.5']['MSH.5.1'] = 'BILLING';
		msg['PID']['PID.5']['PID.5.1'] = msg['PID']['PID.5']['PID.5.1'].toString().toUpperCase();
		channelMap.put('born', DateUtil.convertDate('yyyyMMdd', 'yyyy-MM-dd', msg['PID']['PID.7']['PID.7.1'].toString()));
		for each (var obx in msg..OBX) {
			if (obx['OBX.5']['OBX.5.1'].toString() > 95) obx['OBX.8']['OBX.8.1'] = 'H';
		}
		var note = createSegment('NTE', msg);
		note['NTE.3']['NTE.3.1'] = 'Born ' + $('born');`))), to(sink("1", "out", encodedData, typed("RAW", "RAW", "")))))
	message := "MSH|^~\\&|LAB|NORTH|EHR|MAIN|20240102030405||ORU^R01|MSG0001|P|2.5\r" +
		"PID|1||100234^^^NORTH^MR~998877^^^SSA^SS||Doe^Jane^Q||19800102|F|||12 Main St^^Springfield^IL^62701||555-0100\r" +
		"PV1|1|I|3W^301^1||||1234^Roe^Sam\rORC|RE|A100|B200\rOBR|1|A100|B200|24323-8^Metabolic panel^LN|||20240102020000\r"
	for i := 1; i <= 10; i++ {
		message += fmt.Sprintf("OBX|%[1]d|NM|2345-%[1]d^Analyte %[1]d^LN||%d|mg/dL|70-110|N|||F\r", i, 90+i)
	}
	for b.Loop() {
		if _, err := run(b, transform, message); err != nil {
			b.Fatal(err)
		}
	}
}
