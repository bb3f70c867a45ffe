package mirth

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

const (
	encodedData = "${message.encodedData}"
	// noOpScript is the destination script of a connector that sends nothing.
	noOpScript = "mirth/nowhere.js"
	noOpCode   = `// A JavaScript Writer, or a Channel Writer to no channel, sends nothing.
// Its code has run in the channel's transform, and this only records the delivery.
// To send something, give the destination a script of its own.
export default async () => {};
`
	passThroughScript = "mirth/as-it-is.js"
	passThroughCode   = `// The channel's transform has already made this destination's output, in the destination's format.
export default (msg) => msg;
`
)

type destination struct {
	connector
	xml   *element
	kind  string // of Ebb's destination
	stage object // in transform.js
	meta  object // the templates whose values the destination's settings name
	// format is what it is sent, unless that is the channel's format.
	format string
}

// key is the destination's key in the response map.
func (d *destination) key() string { return "d" + d.xml.text("metaDataId") }

// isAnswer reports whether a source with these settings answers its sender with the destination's answer.
func (d *destination) isAnswer(source *element) bool {
	variable := source.text("sourceConnectorProperties/responseVariable") +
		source.text("responseConnectorProperties/responseVariable")
	return variable == d.key() || variable == d.xml.text("name")
}

// newDestination converts a destination's scripts.
func (c *channel) newDestination(e *element) *destination {
	kinds := map[string]string{
		"TCP Sender": "mllp", "HTTP Sender": "http", "File Writer": "file", "Database Writer": "sql", "SMTP Sender": "smtp",
		"Channel Writer": "channel", "JavaScript Writer": "script",
	}
	name := c.destinations[e]
	d := &destination{xml: e, kind: kinds[e.text("transportName")]}
	d.connector = connector{c, fmt.Sprintf("Destination %q", e.text("name")), name, e.find("properties")}
	if d.kind == "channel" && cmp.Or(d.properties.text("channelId"), "none") == "none" {
		d.kind = "script"
	}
	if d.kind != "script" {
		c.answering[d.key()] = true
		c.answering[e.text("name")] = true
	}
	c.written[d.key()] = true
	c.written[e.text("name")] = true
	d.stage = object{{"id", e.number("metaDataId")}, {"name", e.text("name")}, {"to", name}}
	if e.isNot("waitForPrevious") {
		d.stage.set("waitForPrevious", false)
	}
	var more []*script
	var later object
	if e.text("transportName") == "JavaScript Writer" {
		writer := newScript(d.place+" script", d.properties.raw("script"), nil)
		more = append(more, writer)
		later.set("writer", c.addScript(name+".writer", writer))
	}
	response := e.find("responseTransformer")
	steps := c.transformerScript(d.place+" response transformer", response)
	if steps != nil && d.runsResponse(steps) {
		more = append(more, steps)
		later.set("response", c.transformer(steps.place, name+".response", response, steps))
	}
	d.stage = slices.Concat(d.stage, c.steps(d.place, name, "DESTINATION_", e, more), later)
	return d
}

// runsResponse reports whether a response transformer can run in the transform, which it can if the answer is known there.
func (d *destination) runsResponse(steps *script) bool {
	emptyAnswer := d.kind == "file" || d.kind == "smtp" || d.kind == "sql"
	asksStatus := slices.ContainsFunc(steps.uses, func(u use) bool {
		return strings.HasPrefix(u.name, "responseStatus") || u.name == "responseErrorMessage" ||
			slices.Contains(answerMethods, u.member)
	})
	switch {
	case d.kind == "script", emptyAnswer && !asksStatus:
		return true
	case steps.onlyLogs:
		d.note("The response transformer of %s only wrote to the log, and was left out. Ebb keeps each answer.", d.place)
	default:
		d.saveScript(d.name+".response", steps)
		d.todo(steps.where(1), "it works on the destination's answer: write it as the destination's `response` script")
	}
	return false
}

func (d *destination) convert() {
	d.plugins()
	d.format = "raw"
	var settings any
	switch d.kind {
	case "mllp":
		settings = d.tcpSender()
	case "http":
		settings = d.httpSender()
	case "file":
		settings = d.fileWriter()
	case "smtp":
		settings = d.smtpSender()
	case "sql":
		settings = d.databaseWriter()
	case "channel":
		settings = d.channelWriter()
	case "script":
		d.body(cmp.Or(d.properties.raw("channelTemplate"), encodedData))
	default:
		d.todo(d.place, "Ebb has no %s: use an mllp, http, file, sql, smtp or script destination",
			d.xml.text("transportName"))
	}
	if settings == nil {
		d.kind = "script"
		settings = "../../" + d.project.addShared(noOpScript, noOpCode)
	}
	d.scripted = d.scripted || d.kind != "mllp"
	output := object{{"name", d.name}}
	if d.format != d.channel.format {
		d.scripted = true
		output.set("format", d.format)
		output = append(output, d.converts(d.format)...)
	}
	output.set(d.kind, settings)
	// If the sender waits for the delivery, it is the sender that tries again, so Ebb needs no retry settings.
	awaited := d.isAnswer(d.channel.xml.find("sourceConnector/properties")) || storesNoContent(d.channel.xml)
	if d.kind != "script" && d.kind != "channel" && !awaited {
		output = append(output, d.queue()...)
	}
	if charset := d.charset(d.place, d.properties); charset != "" && d.kind != "smtp" {
		d.stage.set("charset", charset)
	}
	if len(d.meta) > 0 {
		d.stage.set("meta", d.meta)
	}
	d.outputs = append(d.outputs, output)
}

// converts returns the transform setting that Ebb requires of a destination whose format is not the channel's.
func (c *channel) converts(format string) object {
	if format == c.format || format == "raw" || c.format == "raw" {
		return nil
	}
	return object{{"transform", "../../" + c.project.addShared(passThroughScript, passThroughCode)}}
}

func (d *destination) queue() (settings object) {
	queue := cmp.Or(d.properties.find("destinationConnectorProperties"), d.properties.find("queueConnectorProperties"))
	retries := max(queue.number("retryCount"), 0)
	if wait := queue.number("retryIntervalMillis"); wait > 0 && (queue.is("queueEnabled") || retries > 0) {
		settings.set("retry", object{{"initial", milliseconds(wait)}, {"max", milliseconds(wait)}})
	}
	if !queue.is("queueEnabled") {
		settings.set("maxAttempts", retries+1)
		d.note("A destination that had no queue has maxAttempts. Remove that, and it is retried until it is delivered.")
	} else if queue.is("rotate") || queue.number("threadCount") > 1 {
		d.note("%s is now sent to in order, one message at a time. Mirth rotated its queue, or used several threads.",
			d.place)
	}
	return settings
}

// body sets what the destination is sent.
func (d *destination) body(text string) {
	if text == encodedData {
		if cmp.Or(d.xml.text("transformer/outboundDataType"), "HL7V2") == "HL7V2" {
			d.format = "hl7"
		}
		return
	}
	d.scripted = true
	d.stage.set("body", code("(v) => "+d.template(d.place+" template", text).code()))
}

// perMessage turns a template into one of Ebb's, whose {names} the transform puts in ctx.meta.
func (d *destination) perMessage(t template) string {
	var text strings.Builder
	for _, p := range t {
		switch {
		case p.name == "":
			d.unsupported(strings.ContainsAny(p.text, "{}"), "braces in "+t.String(),
				"put the value in ctx.meta, and name it as {name}")
			text.WriteString(p.text)
		case p.text == "${message.messageId}":
			text.WriteString("{id}")
		default:
			name := d.metaNames.claim(camelCase(d.name, p.name), "")
			d.meta.set(name, code("(v) => "+d.template(d.place, p.text).code()))
			text.WriteString("{" + name + "}")
		}
	}
	return text.String()
}

func (d *destination) tcpSender() object {
	p := d.properties
	d.unsupported(p.is("serverMode"), "a sender that listens", "have the receiver listen")
	d.unsupported(p.is("overrideLocalBinding"), "choosing the local address", "route it in the operating system")
	host := d.fixed("host", p.text("remoteAddress"))
	port := d.port(p.text("remotePort"))
	own := d.channel.xml.text("sourceConnector/properties/listenerConnectorProperties/port")
	d.unsupported(isLoopback(host) && own == p.text("remotePort"), "sending to the channel's own source",
		"change the port")
	settings := append(d.endpoint(host, port), d.mllp()...)
	if wait := p.number("responseTimeout"); wait > 0 {
		settings.set("timeout", milliseconds(wait))
	}
	if p.is("ignoreResponse") {
		settings.set("ack", "none")
		d.unacknowledged = true
	} else if p.isNot("destinationConnectorProperties/validateResponse") {
		d.note("%s did not check the receiver's ACK. Ebb does.", d.place)
	}
	d.body(p.raw("template"))
	if d.xml.text("transformer/outboundDataType") == "HL7V2" {
		d.format = "hl7"
	}
	return settings
}

var (
	uniqueName = lazyRegexp(`messageId|MessageId|UUID|SYSTIME|COUNT|DATE|originalFilename|date\.get\([^)]*s`)
	dateOnly   = lazyRegexp(`^([^$]|\$\{date\.get\([^)]*\)\})*$`)
)

func (d *destination) fileWriter() object {
	p := d.properties
	d.unsupported(p.is("binary"), "binary data as Base64", "return Uint8Array.fromBase64 from a transform")
	dir, name := p.text("host"), p.text("outputPattern")
	// The part of a folder's path that changes with the message goes in front of the file's name.
	folders := strings.Split(dir, "/")
	for i := 1; i < len(folders); i++ {
		if _, perMessage, _ := d.resolve(folders[i]); perMessage {
			dir = cmp.Or(strings.Join(folders[:i], "/"), "/")
			name = path.Join(strings.Join(folders[i:], "/"), name)
			break
		}
	}
	settings := d.folder(dir)
	source := d.channel.xml.find("sourceConnector")
	if source.text("transportName") == "File Reader" && path.Clean(source.text("properties/host")) == path.Clean(dir) {
		d.todo(d.place, "it writes into the folder that the channel reads: give it another")
	}
	t, _, _ := d.resolve(name)
	pattern := d.perMessage(t)
	badName := strings.Contains("/"+pattern, "/.") || strings.Contains(pattern, `\`)
	d.unsupported(badName, "the file name "+name, "use one with no \\ and no leading dot")
	if pattern != "" {
		settings.set("name", strings.TrimPrefix(pattern, "/"))
	}
	switch {
	case uniqueName().MatchString(name):
	case dateOnly().MatchString(t.String()):
		d.todo(d.place, "many messages go to the one file %s, and Ebb neither appends nor overwrites: "+
			"put {id} in `name`, or use `batch`", name)
	default:
		d.note("If two messages give %s the same file name, the second gets a number. "+
			"Ebb neither appends nor overwrites.", d.place)
	}
	d.body(p.raw("template"))
	return settings
}

func (d *destination) channelWriter() any {
	d.unsupported(len(d.properties.find("mapVariables").all()) > 0, "passing variables to another channel",
		"put them in the message")
	d.body(d.properties.raw("channelTemplate"))
	target := d.target(d.place, d.properties.text("channelId"))
	if target == nil {
		return nil
	}
	d.format = target.format
	return target.Name
}
