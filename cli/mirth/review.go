package mirth

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

const (
	whyJava     = "Ebb runs no Java: write it in JavaScript"
	whyGlobal   = "Ebb's scripts share no state between messages: use a constant, a lookup or a keyed json channel"
	whyDatabase = "a transform opens no database: read with a sql lookup, and write with a sql destination"
	whyAnswer   = "destinations are sent to on their own, so no script here sees an answer: " +
		"use a lookup, or that destination's `response` script"
	whyAttachment = "Ebb keeps a message whole and has no attachments: read the data from the message"
	whyRequest    = "a transform sees only the message, the peer's address and the file's name"
)

// replacements has what Mirth defines and ebb/mirth does not, each with the way to do it in Ebb.
var replacements = tableOf(map[string]string{
	"java javax Packages importPackage importClass":                  whyJava,
	"JavaImporter JavaAdapter contextFactory":                        whyJava,
	"globalMap globalChannelMap $g $gc":                              whyGlobal,
	"DatabaseConnectionFactory DatabaseConnection MirthCachedRowSet": whyDatabase,
	"AttachmentUtil Attachment addAttachment updateAttachment":       whyAttachment,
	"getAttachment getAttachments getAttachmentIds":                  whyAttachment,

	"FileUtil":              "a transform has no files: read with a csv lookup, and write with a file destination",
	"ChannelUtil":           "a script cannot control channels: use `ebb channel`, or the API from a hook",
	"SMTPConnectionFactory": "a transform sends no mail: use an smtp destination",
	"eval Function":         "code that is built at run time cannot be checked or given E4X: write it out",
	"replacer":              "Velocity does not run in Ebb: use a template string",
	"VMRouter RawMessage":   "use router.routeMessage with a channel's name and text",
	"DICOMUtil NCPDPUtil HTTPUtil HashUtil EncryptionUtil": "Ebb has no such helper: write it in JavaScript",
})

// members lists what ebb/mirth has of the objects that it has only in part.
var members = map[string][]string{
	"XML":               {"prototype"},
	"RegExp":            {"prototype"},
	"XmlUtil":           {"prettyPrint", "encode"},
	"JsonUtil":          {"prettyPrint", "escape"},
	"SerializerFactory": {"getSerializer"},
	"router":            {"routeMessage", "routeMessageByChannelId"},
	"logger":            {"trace", "debug", "info", "warn", "error", "fatal"},
	"configurationMap":  {"get", "containsKey"},
	"sourceMap":         {"get", "containsKey"},
	"connectorMessage": strings.Fields(`getRawData rawData getProcessedRawData processedRawData getTransformedData
		transformedData getEncodedData encodedData getRaw getEncoded getMessageId messageId getMetaDataId metaDataId
		getConnectorName connectorName getChannelId channelId getChannelName channelName getReceivedDate
		getChannelMap getConnectorMap`),
}

var (
	defined = strings.Fields(`
		undefined NaN Infinity arguments Object Array String Number Boolean Date RegExp Math JSON Map Set Symbol
		WeakMap WeakSet ArrayBuffer Uint8Array Error TypeError RangeError SyntaxError ReferenceError URIError EvalError
		parseInt parseFloat isNaN isFinite encodeURI encodeURIComponent decodeURI decodeURIComponent escape unescape
		XML XMLList Namespace QName E4X Mapper MessageBuilder msg tmp template message response responseStatus
		responseStatusMessage responseErrorMessage connectorMessage connector channelId channelName connectorMap
		channelMap sourceMap responseMap configurationMap $ $co $c $s $r $cfg destinationSet router logger alerts
		Status RECEIVED FILTERED TRANSFORMED SENT QUEUED ERROR PENDING Response ResponseFactory DateUtil UUIDGenerator
		SerializerFactory ACKGenerator JsonUtil XmlUtil Lists Maps validate createSegment createSegmentAfter
		getArrayOrXmlLength newStringOrUndefined newNumberOrUndefined newBooleanOrUndefined`)
	// Methods of Java's and Rhino's objects that ebb/mirth lacks, whatever they are called on.
	missingMethods = strings.Fields(`getBytes getClass hashCode toCharArray compareToIgnoreCase toSource removeNamespace
		inScopeNamespaces processingInstructions getMetaDataFromMessage toLocaleFormat`)
	answerMethods = strings.Fields(`getStatus getResponse getResponseData getResponseMap getResponseTransformedData
		getProcessedResponse getProcessingError getResponseError getSent getSentData getStatusMessage`)
	javaPackage = lazyRegexp(`^(org|com|net|ca|edu)$`)
	// The source map's keys that Ebb has no value for.
	missingSourceKeys = strings.Fields(`remotePort localAddress localPort method url uri protocol query contextPath headers
		parameters fileDirectory fileSize fileLastModified pollId pollSequenceId pollComplete batchId batchSequenceId
		batchComplete sourceChannelId sourceChannelIds sourceMessageId sourceMessageIds reprocessed replaced destinationSet`)
	secretName = lazyRegexp(`(?i)passw|pwd|pass$|secret|token|api.?key|credential|authorization|cookie`)
	// A code template that adds to a built-in type is needed though nothing names it.
	extendsBuiltIn = lazyRegexp(`\b(String|Array|Object|Date|Number|Math|JSON)\.(prototype\.)?\w+\s*=[^=]`)
)

func tableOf(groups map[string]string) map[string]string {
	table := map[string]string{}
	for names, text := range groups {
		for name := range strings.FieldsSeq(names) {
			table[name] = text
		}
	}
	return table
}

func (s *script) where(line int) string {
	place := s.place
	for _, step := range s.steps {
		if step.line <= line {
			place = s.place + ", " + step.title
		}
	}
	if s.path == "" {
		return fmt.Sprintf("%s, line %d", place, line)
	}
	return fmt.Sprintf("%s (%s:%d)", place, s.path, line)
}

// link returns the code templates that the scripts need, in Mirth's order, and reviews them all.
func (c *channel) link(context string, scripts ...*script) (library []*codeTemplate) {
	scripts = slices.DeleteFunc(scripts, func(s *script) bool { return s == nil })
	needed := map[*codeTemplate]bool{}
	for found := len(scripts) > 0; found; {
		found = false
		for _, t := range c.templates {
			if needed[t] || !t.isFor(context) || !t.isNeededBy(scripts) {
				continue
			}
			c.project.addTemplate(t)
			needed[t] = true
			found = true
			scripts = append(scripts, t.script)
		}
	}
	declared := map[string]bool{}
	for _, s := range scripts {
		maps.Copy(declared, s.declared)
	}
	for _, s := range scripts {
		c.review(s, declared)
	}
	return slices.DeleteFunc(slices.Clone(c.templates), func(t *codeTemplate) bool { return !needed[t] })
}

// hasEveryTemplate reports whether the export shows all the code templates that the channel had. A name that is still
// undefined was so in Mirth too, unless it is a Java class.
func (c *channel) hasEveryTemplate() bool {
	return c.project.pruner != nil ||
		slices.ContainsFunc(c.templates, func(t *codeTemplate) bool { return t.owner == c.xml })
}

func (t *codeTemplate) isFor(context string) bool {
	return len(t.contexts) == 0 ||
		slices.ContainsFunc(t.contexts, func(c string) bool { return strings.HasPrefix(c, context) })
}

func (t *codeTemplate) isNeededBy(scripts []*script) bool {
	if t.script == nil {
		t.script = newScript(fmt.Sprintf("Code template %q", t.name), t.code, nil)
	}
	if t.compiled || extendsBuiltIn().MatchString(t.code) {
		return true
	}
	return slices.ContainsFunc(scripts, func(s *script) bool {
		return slices.ContainsFunc(t.script.exported, s.mentions)
	})
}

// review adds a todo for everything in a script that would not run as it did.
func (c *channel) review(s *script, declared map[string]bool) {
	if s.broken != nil {
		c.todo(s.where(s.broken.line), "the script cannot be read (%s): correct it", s.broken.why)
		return
	}
	seen := map[string]bool{}
	once := func(line int, what, why string) {
		if !seen[what] {
			c.todo(s.where(line), "%s: %s", what, why)
		}
		seen[what] = true
	}
	for _, u := range s.uses {
		allowed, partial := members[u.name]
		isMirths := !declared[u.name] || (u.name == "java" && u.member != "")
		switch {
		case u.name == "":
		case replacements[u.name] != "" && isMirths:
			once(u.line, "it uses "+u.name, replacements[u.name])
		case declared[u.name]:
		case javaPackage().MatchString(u.name):
			once(u.line, "it uses the Java package "+u.name, whyJava)
		case !slices.Contains(defined, u.name) && c.hasEveryTemplate() && !unicode.IsUpper(rune(u.name[0])):
			c.note("Nothing defines %s in %s, so reaching it is an error, as it was in Mirth.", u.name, s.place)
		case !slices.Contains(defined, u.name):
			once(u.line, "nothing defines "+u.name, "if it is a code template, import its library too; otherwise define it")
		case partial && u.member != "" && !slices.Contains(allowed, u.member):
			once(u.line, "it uses "+u.name+"."+u.member, "ebb/mirth does not have it: write it in JavaScript")
		}
		if u.assigned && u.name == "responseStatus" {
			once(u.line, "it sets responseStatus", "fail a delivery with ctx.reject in the destination's `response` script")
		}
		if u.assigned && u.member != "" && strings.HasSuffix(u.name, "Map") {
			c.written[u.member] = true
		}
		c.logs = c.logs || u.name == "logger"
	}
	for _, line := range s.loopConsts {
		once(line, "it declares a const in a loop", "Mirth keeps its first value for every turn, and Ebb does not: "+
			"change it to let if that is what was meant")
	}
	for _, call := range s.calls {
		if slices.Contains(missingMethods, call.member) && !declared[call.member] {
			once(call.line, "it calls "+call.member, "ebb/mirth does not have it: write it in JavaScript")
		}
		c.reviewCall(s, call)
	}
}

func (c *channel) reviewCall(s *script, call call) {
	where := s.where(call.line)
	name, member := call.name, call.member
	if long, ok := shorthands[name]; ok && member == "" {
		name, member = long, "get"
		if call.arguments > 1 {
			member = "put"
		}
	}
	switch {
	case name == "$" && member == "":
		c.reads = append(c.reads, read{where, "", call.key, call.literal})
	case !strings.HasSuffix(name, "Map") || replacements[name] != "":
		c.reviewHelper(where, call)
	case member == "put" && call.literal:
		c.written[call.key] = true
	case member == "put", member == "putAll":
		c.writesAnyKey = true
	case member == "get", member == "containsKey":
		c.reads = append(c.reads, read{where, name, call.key, call.literal})
	}
}

var shorthands = map[string]string{
	"$c": "channelMap", "$co": "connectorMap", "$s": "sourceMap", "$r": "responseMap", "$cfg": "configurationMap",
	"$g": "globalMap", "$gc": "globalChannelMap",
}

func (c *channel) reviewHelper(where string, call call) {
	switch {
	case call.name == "alerts":
		c.sendAlerts(where)
	case call.name == "router" && !call.literal:
		c.todo(where, "it routes to a channel chosen at run time: "+
			"list each under routes in transform.js, with a channel destination")
	case call.name == "router":
		c.route(where, call.key)
	case call.member == "getSerializer" && (call.arguments > 1 || !slices.Contains(dataTypes, strings.ToUpper(call.key))):
		c.todo(where, "it asks for a serializer with settings, or of a type that ebb/mirth lacks: write it in JavaScript")
	}
}
