package mirth

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	module "ebb/engine/script/mirth"
)

// A channel is one of Mirth's on its way to being a folder.
type channel struct {
	Channel
	project   *project
	xml       *element
	id        string
	format    string
	templates []*codeTemplate
	// destinations has the Ebb name of each enabled destination.
	destinations map[*element]string

	formats map[string]string // see outputFormats

	settings  object // channel.yaml
	outputs   list   // its destinations
	transform object // what transform.js gives to channel()
	imports   []string
	routes    object     // for each channel that a script routes to, its destination
	routed    list       // those destinations
	targets   []*channel // the channels that it writes to
	// scripted says that the channel does more than pass HL7 on, and so needs transform.js.
	scripted bool
	// unacknowledged says that one of its receivers never answers.
	unacknowledged bool

	names, identifiers, metaNames nameSet

	// What its scripts and templates do with the maps.
	reads                      []read
	written, configured, unset map[string]bool
	writesAnyKey, logs         bool
	sourceKey                  string          // the one that the source map has
	answering                  map[string]bool // the response map's keys for destinations that really send
}

func (c *channel) todo(where, format string, args ...any) {
	item := Todo{Where: oneLine(where), Why: oneLine(fmt.Sprintf(format, args...))}
	if !slices.Contains(c.Todo, item) {
		c.Todo = append(c.Todo, item)
	}
}

func (c *channel) note(format string, args ...any) {
	if text := oneLine(fmt.Sprintf(format, args...)); !slices.Contains(c.Notes, text) {
		c.Notes = append(c.Notes, text)
	}
}

// variable names an environment variable that the user has to set, and says to what.
func (c *channel) variable(what string, words ...string) object {
	name := envName(append([]string{c.Name}, words...)...)
	c.needs(name, what)
	return fromEnv(name)
}

func (c *channel) needs(name, what string) {
	if !slices.Contains(c.Env, name) {
		c.Env = append(c.Env, name)
	}
	c.note("Set %s to %s.", name, what)
}

func (c *channel) dir() string { return path.Join("channels", c.Name) }

func (c *channel) nameDestinations() {
	c.names = nameSet{"source": true}
	c.destinations = map[*element]string{}
	for _, e := range c.xml.find("destinationConnectors").all() {
		if !e.isNot("enabled") {
			c.destinations[e] = c.names.claim(slug(e.text("name"), "destination"), "-")
		}
	}
}

func (c *channel) convert() {
	c.templates = c.project.templatesFor(c.xml)
	c.identifiers = nameSet{"channel": true, "env": true}
	c.metaNames = nameSet{"id": true, "date": true}
	c.written = map[string]bool{}
	c.configured = map[string]bool{}
	c.unset = map[string]bool{}
	c.answering = map[string]bool{}
	var connectors []*element
	for _, e := range c.xml.find("destinationConnectors").all() {
		if e.isNot("enabled") {
			c.note("The destination %q is disabled, and was left out.", e.text("name"))
		} else {
			connectors = append(connectors, e)
		}
	}

	c.transform = object{{"id", c.id}, {"name", c.Source}}
	c.channelScripts()
	c.reviewDeployScripts()
	source := c.xml.find("sourceConnector")
	c.transform.set("source", c.steps("Source", "source", "SOURCE_FILTER", source, nil))
	var destinations []*destination
	for _, e := range connectors {
		destinations = append(destinations, c.newDestination(e))
	}
	// Addresses and templates come after every script, so that they know which variables the scripts set.
	var stages list
	for _, d := range destinations {
		d.convert()
		stages = append(stages, d.stage)
	}
	c.transform.set("destinations", stages)
	if c.format != "hl7" {
		c.settings.set("format", c.format)
	}
	c.source(source, destinations)
	fields := c.columns()
	c.resolveReads()
	c.finish(fields)
}

// xmlWasTextInJSON matches the versions whose JSON.stringify wrote XML as its text. Later ones leave it out.
var xmlWasTextInJSON = lazyRegexp(`^3\.[456]\.`)

func (c *channel) finish(fields object) {
	c.outputs = append(c.outputs, c.routed...)
	if len(c.routes) > 0 {
		c.transform.set("routes", c.routes)
	}
	c.configuration()
	if len(c.imports) > 0 && xmlWasTextInJSON().MatchString(c.xml.attribute("version")) {
		c.transform.set("xmlAsTextInJSON", true)
	}
	if c.scripted || len(c.imports) > 0 {
		c.settings.set("transform", "./transform.js")
		c.writeTransform()
	}
	if len(c.outputs) > 0 {
		c.settings.set("destinations", c.outputs)
	}
	c.settings = append(c.settings, fields...)
	c.retention()

	properties := c.xml.find("properties")
	if kind := properties.text("attachmentProperties/type"); kind != "" && kind != "None" {
		c.todo("Summary, attachments", "it has a %s attachment handler: %s", kind, whyAttachment)
	}
	state := cmp.Or(properties.text("initialState"), "STARTED")
	if c.metadata().isNot("enabled") || c.xml.isNot("enabled") || state != "STARTED" {
		c.note("In Mirth it is disabled, or does not start by itself. Ebb starts every channel in channels/.")
	}
	if c.logs {
		c.note("logger writes nothing while the engine runs, since what it prints is often content.")
	}
}

func (c *channel) configuration() {
	var values object
	for _, key := range slices.Sorted(maps.Keys(c.configured)) {
		if value := c.project.configuration[key]; !isSecret(key, value) {
			values.set(key, value)
			continue
		}
		c.needs(envName(key), "the configuration map's "+key)
		values.set(key, code("env("+quote(envName(key))+")"))
	}
	if len(values) > 0 {
		c.transform.set("configuration", values)
	}
}

var secretInURL = lazyRegexp(`(?i)://[^/@]*:[^/@]*@|[?&;][\w.-]*(passw\w*|pwd|secret|token|key)=`)

func isSecret(name, value string) bool {
	return secretName().MatchString(name) || secretInURL().MatchString(value)
}

func (c *channel) writeTransform() {
	names := "channel"
	settings := javaScript(c.transform, "")
	if strings.Contains(settings, `: env("`) {
		names += ", env"
	}
	imports := append([]string{"import { " + names + ` } from "ebb/mirth";`}, c.imports...)
	source := strings.Join(imports, "\n") + "\n\nexport default channel(" + settings + ");\n"
	c.project.files[path.Join(c.dir(), "transform.js")] = source
}

// include has transform.js import a file of the project, and returns the name that it has there.
func (c *channel) include(file string) code {
	from := "../../" + file
	if own, ok := strings.CutPrefix(file, c.dir()+"/"); ok {
		from = "./" + own
	}
	tail := " from " + quote(from) + ";"
	for _, line := range c.imports {
		if head, ok := strings.CutSuffix(line, tail); ok {
			return code(strings.TrimPrefix(head, "import "))
		}
	}
	base := strings.TrimSuffix(strings.TrimSuffix(path.Base(file), module.Suffix), ".txt")
	if !strings.HasPrefix(from, "./") {
		base += " code" // a code template's name could be a reserved word
	}
	name := c.identifiers.claim(camelCase(base), "")
	c.imports = append(c.imports, "import "+name+tail)
	return code(name)
}

// saveScript writes a script in the channel's folder.
func (c *channel) saveScript(name string, s *script) {
	s.path = path.Join(c.dir(), name+module.Suffix)
	c.project.files[s.path] = s.code
}

// addScript saves a script, and has transform.js import it.
func (c *channel) addScript(name string, s *script) code {
	c.saveScript(name, s)
	return c.include(s.path)
}

func (c *channel) setLibrary(stage *object, library []*codeTemplate) {
	var names list
	for _, t := range library {
		names = append(names, c.include(t.path))
	}
	if len(names) > 0 {
		stage.set("library", names)
	}
}

// channelScripts takes the pre- and postprocessors, the server's too.
func (c *channel) channelScripts() {
	var running []*script
	add := func(to *list, place, name, text string) *script {
		s := newScript(place, text, nil)
		if !s.isEmpty() {
			*to = append(*to, c.addScript(name, s))
			running = append(running, s)
		}
		return s
	}
	var before, after list
	add(&before, "Global preprocessor", "global-preprocessor", c.project.globalScripts["Preprocessor"])
	add(&before, "Preprocessor", "preprocessor", c.xml.raw("preprocessingScript"))
	postprocessors := []*script{
		add(&after, "Postprocessor", "postprocessor", c.xml.raw("postprocessingScript")),
		add(&after, "Global postprocessor", "global-postprocessor", c.project.globalScripts["Postprocessor"]),
	}
	c.setLibrary(&c.transform, c.link("CHANNEL_P", running...))
	if len(before) > 0 {
		c.transform.set("preprocessors", before)
	}
	if len(after) > 0 {
		c.transform.set("postprocessors", after)
	}
	for _, s := range postprocessors {
		for _, call := range s.calls {
			if slices.Contains(answerMethods, call.member) {
				c.todo(s.where(call.line), "it asks how a destination fared: %s", whyAnswer)
			}
		}
	}
}

// reviewDeployScripts adds a todo for a deploy or undeploy script that has an effect outside itself.
func (c *channel) reviewDeployScripts() {
	for _, s := range []*script{
		newScript("Deploy script", c.xml.raw("deployScript"), nil),
		newScript("Undeploy script", c.xml.raw("undeployScript")+c.xml.raw("shutdownScript"), nil),
	} {
		outside := slices.ContainsFunc(s.uses, func(u use) bool {
			unknown := u.name != "" && !s.declared[u.name] && !slices.Contains(defined, u.name)
			return unknown || u.name == "router"
		})
		if s.broken != nil || (outside && !s.onlyLogs) {
			c.saveScript(slug(s.place, ""), s)
			c.todo(s.where(1), "Ebb runs no script at a start or stop, and this one uses Java, global state or other code: "+
				"use constants, a lookup, or a hook on `started`")
		}
	}
}

// steps converts a connector's filter and transformer. more are its other scripts, which share its code templates.
func (c *channel) steps(place, name, context string, connector *element, more []*script) (stage object) {
	transformer := connector.find("transformer")
	filter := c.filterScript(place+" filter", connector.find("filter"))
	steps := c.transformerScript(place+" transformer", transformer)
	stage = c.transformer(place+" transformer", name, transformer, steps)
	if filter != nil {
		stage.set("filter", c.addScript(name+".filter", filter))
	}
	c.setLibrary(&stage, c.link(context, append(more, filter, steps)...))
	return stage
}

func (c *channel) transformer(place, name string, transformer *element, steps *script) (stage object) {
	text := transformer.raw("outboundTemplate")
	if transformer.find("outboundTemplate").attribute("encoding") == "base64" {
		decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
		if err != nil {
			c.todo(place, "its outbound template is damaged: export the channel again")
		}
		text = strings.ToValidUTF8(string(decoded), "\ufffd")
	}
	inType := cmp.Or(transformer.text("inboundDataType"), "HL7V2")
	outType := cmp.Or(transformer.text("outboundDataType"), "HL7V2")
	hasTemplate := strings.TrimSpace(text) != ""
	inbound := c.dataType(place, inType, transformer.find("inboundProperties/serializationProperties"))
	outSettings := []*element{transformer.find("outboundProperties/deserializationProperties")}
	if hasTemplate {
		outSettings = append(outSettings, transformer.find("outboundProperties/serializationProperties"))
	}
	outbound := c.dataType(place, outType, outSettings...)
	if inbound != "HL7V2" {
		stage.set("inbound", inbound)
	}
	if outbound != inType {
		stage.set("outbound", outbound)
	}
	customDelimitedIn := inType == "DELIMITED" && inbound != inType
	customDelimitedOut := outType == "DELIMITED" && outbound != outType
	if customDelimitedIn || customDelimitedOut {
		stage.set("convert", true)
	}
	c.scripted = c.scripted || len(stage) > 0
	if hasTemplate {
		file := path.Join(c.dir(), name+".template.txt")
		c.project.files[file] = text
		stage.set("template", c.include(file))
	}
	if steps != nil {
		stage.set("transformer", c.addScript(name+".transformer", steps))
	}
	return stage
}
