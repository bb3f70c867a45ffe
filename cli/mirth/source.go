package mirth

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

// formatOf chooses a channel's format. All but HL7 are raw, so that scripts get the text exactly as Mirth's did.
func formatOf(source *element) string {
	switch {
	case source.text("transportName") == "Database Reader":
		return "json"
	case cmp.Or(source.text("transformer/inboundDataType"), "HL7V2") == "HL7V2":
		return "hl7"
	}
	return "raw"
}

func (c *channel) source(e *element, destinations []*destination) {
	k := connector{c, "Source", "source", e.find("properties")}
	k.plugins()
	common := cmp.Or(k.properties.find("sourceConnectorProperties"), k.properties.find("responseConnectorProperties"))
	var kind string
	var settings object
	switch transport := e.text("transportName"); transport {
	case "Channel Reader":
	case "TCP Listener":
		kind, settings = "mllp", k.tcpListener()
	case "HTTP Listener":
		kind, settings = "http", k.httpListener()
	case "File Reader":
		kind, settings = "file", k.fileReader()
	case "Database Reader":
		kind, settings = "sql", k.databaseReader()
	default:
		c.todo(k.place, "Ebb has no %s: receive over mllp, http, file or sql, or use `ebb send`", transport)
	}
	switch kind {
	case "mllp", "http":
		c.sourceKey = "remoteAddress"
		c.transform.set("from", "network")
		k.reply(&settings, kind, common.text("responseVariable"), e.find("transformer/inboundProperties"), destinations)
	case "file":
		c.sourceKey = "originalFilename"
		c.transform.set("from", "file")
	case "sql":
		c.scripted = true
		c.transform.set("from", "database")
	}
	if settings != nil {
		c.settings.set("source", object{{kind, settings}})
	}
	if charset := c.charset(k.place, k.properties); charset != "" && kind != "sql" {
		k.unsupported(c.format != "hl7", "text in "+charset+" other than HL7", "have it sent as UTF-8")
		c.transform.set("charset", charset)
		if c.format == "hl7" {
			c.settings.set("charset", charset)
		}
	}
	batch := e.find("transformer/inboundProperties/batchProperties")
	splits := common.is("processBatch") || k.properties.is("processBatch")
	byHeader := c.format == "hl7" && batch.text("splitType") != "JavaScript"
	k.unsupported(splits && !byHeader, "this way to split a batch",
		"use format: csv or json, or return an array from a transform")
	if !splits && c.format == "hl7" && (kind == "file" || kind == "http") {
		c.note("Several HL7 messages in one file or request are now taken one by one. Mirth took them as one.")
	}
}

func (k connector) listener() object {
	port := k.port(k.properties.text("listenerConnectorProperties/port"))
	if number, ok := port.(int); ok {
		if other, taken := k.project.claim("port "+strconv.Itoa(number), k.Name); taken {
			port = k.variable(fmt.Sprintf("a free port, since %s listens on %d too", other, number), "port")
		}
	}
	return k.endpoint(k.fixed("host", cmp.Or(k.properties.text("listenerConnectorProperties/host"), "0.0.0.0")), port)
}

func (k connector) tcpListener() object {
	p := k.properties
	k.unsupported(p.number("respondOnNewConnection") == 1, "answering on a new connection",
		"have the sender read the ACK where it sent")
	if p.isNot("serverMode") {
		host := cmp.Or(p.text("remoteAddress"), p.text("listenerConnectorProperties/host"))
		port := cmp.Or(p.text("remotePort"), p.text("listenerConnectorProperties/port"))
		return append(object{{"connect", k.endpoint(k.fixed("host", host), k.port(port))}}, k.mllp()...)
	}
	return append(k.listener(), k.mllp()...)
}

func (k connector) httpListener() object {
	p := k.properties
	asXML := p.is("xmlBody") || p.isNot("bodyOnly")
	k.unsupported(asXML, "the request as XML", whyRequest)
	k.unsupported(p.is("useResponseHeadersVariable"), "headers from a map", "list them under reply in transform.js")
	k.unsupported(p.is("responseDataTypeBinary"), "a binary answer", "answer with text")
	k.unsupported(len(p.find("staticResources").all()) > 0, "static resources", "serve them from a web server")
	k.note("The source takes a POST to any path, and no other method.")
	return k.listener()
}

// reply arranges the answer that the sender gets.
func (k connector) reply(settings *object, kind, variable string, inbound *element, destinations []*destination) {
	const auto = "Auto-generate"
	at := slices.IndexFunc(destinations, func(d *destination) bool { return d.isAnswer(k.properties) })
	noAnswer := variable == "" || variable == "None" || strings.HasPrefix(variable, auto)
	var reply object
	switch {
	case strings.HasPrefix(variable, auto) && k.format == "hl7":
		reply.set("ack", k.acknowledge(variable, inbound.find("responseGenerationProperties")))
	case noAnswer && kind == "mllp":
		k.note("Mirth sent no answer. Ebb sends an ACK once the message is on disk.")
	case noAnswer:
	case at >= 0 && (destinations[at].kind == "mllp" || destinations[at].kind == "http"):
		own := k.properties.text("responseStatusCode") != "" || len(k.properties.find("responseHeaders").all()) > 0
		k.unsupported(own, "its own status or headers on a destination's answer", "the sender gets the destination's")
		settings.set("reply", destinations[at].name)
		return
	case at >= 0 && destinations[at].kind == "channel":
		k.todo(k.place, "the sender gets another channel's answer: make the answer in this channel")
	default:
		k.scripted = true
		reply.set("variable", variable)
	}
	if kind == "http" {
		k.scripted = true
		reply.set("http", k.httpAnswer())
	}
	if len(reply) > 0 {
		k.transform.set("reply", reply)
	}
}

func (k connector) httpAnswer() object {
	setting := func(text string) any {
		t := k.template(k.place+" response", text)
		if t.isText() {
			return text
		}
		return code("(v) => " + t.code())
	}
	answer := object{{"contentType", setting(cmp.Or(k.properties.text("responseContentType"), "text/plain"))}}
	if status := k.properties.text("responseStatusCode"); status != "" {
		answer.set("status", setting(status))
	}
	var headers list
	for _, header := range pairs(k.properties.find("responseHeaders")) {
		headers = append(headers, list{header[0], setting(header[1])})
	}
	if len(headers) > 0 {
		answer.set("headers", headers)
	}
	return answer
}

func (k connector) acknowledge(variable string, generation *element) object {
	k.unsupported(generation.is("msh15ACKAccept"), "importing an ACK that depends on MSH-15",
		"use `ack: enhanced`, and remove reply from transform.js")
	ack := object{{"after", "source"}}
	switch {
	case strings.Contains(variable, "Before"):
		ack[0].value = "receiving"
	case strings.Contains(variable, "Destinations"):
		ack[0].value = "destinations"
		k.note("The ACK now says that the message is on disk. It does not wait for deliveries.")
	}
	for _, usual := range []struct{ outcome, code, text string }{
		{"successful", "AA", ""},
		{"rejected", "AR", "Message Rejected."},
		{"error", "AE", "An Error Occurred Processing Message."},
	} {
		code := generation.text(usual.outcome + "ACKCode")
		text := generation.raw(usual.outcome + "ACKMessage")
		if code != "" && (code != usual.code || text != usual.text) {
			k.scripted = true
			ack.set(usual.outcome, list{code, text})
		}
	}
	if pattern := generation.text("dateFormat"); pattern != "" && pattern != "yyyyMMddHHmmss.SSS" {
		ack.set("dateFormat", pattern)
	}
	return ack
}

func (k connector) fileReader() object {
	p := k.properties
	k.scripted = true // Mirth changes line ends
	settings := k.folder(p.text("host"))
	if dir, ok := settings[0].value.(string); ok && settings[0].key == "dir" {
		if other, taken := k.project.claim("dir "+path.Clean(dir), k.Name); taken {
			settings[0].value = k.variable(fmt.Sprintf("a folder of its own, since %s uses %s too", other, dir), "dir")
		}
	}
	filter, _, _ := k.resolve(cmp.Or(p.text("fileFilter"), "*"))
	var patterns list
	for pattern := range strings.SplitSeq(filter.String(), ",") {
		patterns = append(patterns, strings.ReplaceAll(strings.TrimSpace(pattern), "[", `\[`))
	}
	switch {
	case filter.String() == "*", filter.String() == ".*" && p.is("regex"):
	case p.is("regex") || strings.ContainsAny(filter.String(), "/{;"):
		k.unsupported(true, "the file filter "+filter.String(), "set `pattern`, such as *.hl7")
	case len(patterns) == 1:
		settings.set("pattern", patterns[0])
	default:
		settings.set("pattern", patterns)
	}
	if p.text("sortBy") == "name" {
		settings.set("order", "name")
	}
	if age := p.number("fileAge"); p.is("checkFileAge") && age != 1000 {
		settings.set("minAge", milliseconds(max(age, 0)))
	}
	switch action := p.text("afterProcessingAction"); {
	case action == "MOVE", action == "" && p.text("moveToDirectory") != "":
		settings.set("keepProcessed", true)
		k.note("A file that has been read moves to processed/ in its folder, under its own name, " +
			"and expires there with the channel's content.")
	case action != "DELETE" && !p.is("autoDelete"):
		settings.set("keepProcessed", true)
		k.todo(k.place, "Mirth leaves each file where it is, and Ebb takes it away: give Ebb a folder of its own")
	}
	k.unsupported(p.is("binary"), "binary files as Base64", "use Uint8Array.fromBase64 and toBase64 in a transform")
	k.unsupported(p.is("directoryRecursion"), "reading subfolders", "use one channel for each folder")
	k.unsupported(p.number("fileSizeMinimum") > 1 || p.isNot("ignoreFileSizeMaximum"), "choosing files by size",
		"filter them in the transform")
	if schedule := k.schedule(); schedule != "" {
		settings.set("schedule", schedule)
	}
	return settings
}

var (
	everyFewSeconds = lazyRegexp(`^(\*|[*0]/\d+) \* \* [*?] \* [*?]( \*)?$`)
	// Quartz's form has seconds first, and numbers the days of the week from 1, so only their names carry over.
	quartzCron = lazyRegexp(`^0 ((?:[\d*,/-]+ ){2}[\d*,/?-]+ [\w*,/-]+ (?:[*?]|[A-Z]{3}(?:[,-][A-Z]{3})*))(?: \*)?$`)
)

// schedule gives the cron form of a poll at set times, and "" for a poll at an interval.
func (k connector) schedule() string {
	poll := k.properties.find("pollConnectorProperties")
	advanced := poll.find("pollConnectorPropertiesAdvanced")
	const setting, instead = "importing this polling schedule", "set `schedule` in cron's five fields"
	kind := strings.ToUpper(poll.text("pollingType"))
	if kind == "CRON" {
		expression := poll.text("cronJobs/cronProperty/expression")
		match := quartzCron().FindStringSubmatch(expression)
		known := match != nil || everyFewSeconds().MatchString(expression)
		k.unsupported(!known || len(poll.find("cronJobs").all()) > 1, setting, instead)
		if match == nil {
			return ""
		}
		return strings.ReplaceAll(match[1], "?", "*")
	}
	someDays := advanced.isNot("weekly") || slices.Contains(advanced.find("inactiveDays").texts(), "true")
	k.unsupported(someDays || advanced.isNot("allDay"), setting, instead)
	if kind != "TIME" {
		return ""
	}
	return fmt.Sprintf("%d %d * * *", poll.number("pollingMinute"), poll.number("pollingHour"))
}
