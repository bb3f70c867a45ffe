// Package mirth owns the script module ebb/mirth, which runs a Mirth Connect channel's scripts as they were written.
// This Go half has E4X, the data types that Mirth shows as XML, and the compiler. The half in js/ has the rest of what
// Mirth gives a script, and the order in which a channel's scripts run.
package mirth

import (
	"embed"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"
	"github.com/google/uuid"
)

// Sources holds the module's JavaScript. It starts at js/channel.js.
//
//go:embed js
var Sources embed.FS

// A Host is the runner of the transform that imports the module.
type Host interface {
	// Body is the message as it was received.
	Body() []byte
	// Received is when the message arrived.
	Received() time.Time
	// Zone is the script's local time.
	Zone() *time.Location
	// CanReply reports whether the sender still waits, which it does not in a replay.
	CanReply() bool
	// Reply answers the sender. The status is 0 unless that is over HTTP.
	Reply(body []byte, status int, header http.Header)
	// KeepReply makes Ebb send the answer although the run is about to fail.
	KeepReply()
	// Deliver gives one destination an output.
	Deliver(destination string, body []byte)
	// Fail fails one destination's delivery with what a script threw.
	Fail(destination string, thrown goja.Value)
	// Summarize gives the place and the kind of what a script threw, and nothing that came from a message.
	Summarize(thrown goja.Value) string
	// Compile compiles a program under the limits that every script has.
	Compile(program *ast.Program) (*goja.Program, error)
}

// A dataType is one side of a Mirth data type, with its settings under the names that an export has.
type dataType struct {
	Type string

	SegmentDelimiter                       string
	HandleRepetitions, HandleSubcomponents bool

	ColumnDelimiter, RecordDelimiter, QuoteToken, QuoteEscapeToken string
	EscapeWithDoubleQuote, NumberedRows, IgnoreCR                  bool
	ColumnNames                                                    []string
	ColumnWidths                                                   []int
}

// module is the native half of ebb/mirth in one JavaScript runtime.
type module struct {
	vm   *goja.Runtime
	host Host

	xmlPrototype, listPrototype, stringPrototype *goja.Object
	classes                                      *goja.Object
	methods                                      map[string]goja.Value
	defaultURI                                   string
	xmlAsTextInJSON                              bool
	ownGlobals                                   []string // those that were there before any Mirth script ran
	hl7                                          hl7Reader
}

// Natives returns the functions that the module's JavaScript is built on.
func Natives(vm *goja.Runtime, host Host) goja.Value {
	m := &module{vm: vm, host: host, xmlPrototype: vm.NewObject(), classes: vm.NewObject()}
	m.listPrototype = vm.CreateObject(m.xmlPrototype)
	m.stringPrototype = vm.Get("String").ToObject(vm).Get("prototype").ToObject(vm)
	m.defineMethods()
	natives := vm.NewObject()
	for name, value := range map[string]any{
		"xmlPrototype":    m.xmlPrototype,
		"listPrototype":   m.listPrototype,
		"classes":         m.classes,
		"xmlText":         m.methods["toString"],
		"receiver":        m.receiver,
		"equals":          func(x, y goja.Value) bool { return m.unwrap(x).equals(y) },
		"concat":          func(x, y goja.Value) goja.Value { return m.wrapList(append(m.nodesOf(x), m.nodesOf(y)...)) },
		"items":           m.items,
		"setDefaultURI":   func(uri string) { m.defaultURI = uri },
		"xmlAsTextInJSON": func() { m.xmlAsTextInJSON = true },
		"newXML":          m.newXML,
		"newXMLList":      m.newXMLList,
		"escapeXML":       escapeXML,
		"encodeASCII":     encodeASCII,
		"prettyXML":       prettyXML,
		"dataType":        m.dataType,
		"compile":         m.compile,
		"received":        m.received,
		"deliver":         m.deliver,
		"fail":            host.Fail,
		"summarize":       host.Summarize,
		"canReply":        host.CanReply,
		"rememberGlobals": m.rememberGlobals,
		"forgetGlobals":   m.forgetGlobals,
		"formatDate":      m.formatDate,
		"parseDate":       m.parseDate,
		"arrival":         func() int64 { return host.Received().UnixMilli() },
		"reply":           m.reply,
		"keepReply":       host.KeepReply,
		"env":             m.env,
		"uuid":            uuid.NewString,
	} {
		_ = natives.Set(name, value) // a new object takes any property
	}
	return natives
}

// check throws an error in the running script.
func (m *module) check(err error) {
	if err != nil {
		panic(m.vm.NewTypeError("%v", err))
	}
}

func (m *module) receiver(call goja.FunctionCall) goja.Value {
	if x := m.unwrap(call.Argument(0)); x != nil {
		x.calling = true
	}
	return call.Argument(0)
}

func (m *module) rememberGlobals(goja.FunctionCall) goja.Value {
	if m.ownGlobals == nil {
		m.ownGlobals = m.vm.GlobalObject().Keys()
	}
	return goja.Undefined()
}

// forgetGlobals removes the variables that a script never declared, so that none reaches the next patient's message.
func (m *module) forgetGlobals(goja.FunctionCall) goja.Value {
	global := m.vm.GlobalObject()
	for _, name := range global.Keys() {
		if !slices.Contains(m.ownGlobals, name) {
			m.check(global.Delete(name))
		}
	}
	return goja.Undefined()
}

func (m *module) items(value goja.Value) goja.Value {
	var items []any
	for _, n := range m.nodesOf(value) {
		items = append(items, m.wrapNode(n))
	}
	return m.vm.NewArray(items...)
}

func (m *module) newXML(value goja.Value) goja.Value {
	if x := m.unwrap(value); x != nil && len(x.nodes) == 1 {
		return m.wrapNode(x.nodes[0].clone(nil))
	}
	root, err := parseDocument(value.String(), m.defaultURI)
	m.check(err)
	return m.wrapNode(root)
}

func (m *module) newXMLList(value goja.Value) goja.Value {
	if m.unwrap(value) != nil {
		return m.wrapList(m.nodesOf(value))
	}
	text := strings.TrimSuffix(strings.TrimPrefix(trim(value.String()), "<>"), "</>")
	nodes, err := parseXML(text, m.defaultURI)
	m.check(err)
	return m.wrapList(nodes)
}

// dataType returns read, toXML and write for HL7 or delimited text with the given settings.
func (m *module) dataType(settings goja.Value) map[string]any {
	var t dataType
	m.check(json.Unmarshal([]byte(settings.String()), &t))
	read := func(text string) (root *node) {
		var err error
		if t.Type == "HL7V2" {
			root, err = m.hl7.read(text, t)
		} else {
			root, err = readDelimited(text, t)
		}
		m.check(err)
		return root
	}
	write := func(value goja.Value) (text string) {
		root := m.unwrap(value)
		if root == nil || len(root.nodes) != 1 {
			root = m.unwrap(m.newXML(value))
		}
		var err error
		if t.Type == "HL7V2" {
			text, err = writeHL7(root.nodes[0], t.SegmentDelimiter)
		} else {
			text, err = writeDelimited(root.nodes[0], t)
		}
		m.check(err)
		return text
	}
	return map[string]any{
		"read":  func(text string) goja.Value { return m.wrapNode(read(text)) },
		"toXML": func(text string) string { return toASCIIDocument(read(text)) },
		"write": write,
	}
}

func (m *module) deliver(destination, text, charsetName string) {
	m.host.Deliver(destination, m.encode(text, charsetName))
}

func (m *module) reply(text, charsetName string, status int, headers [][2]string) {
	if status != 0 && (status < 200 || status > 599) {
		panic(m.vm.NewTypeError("%d is not a status to answer with", status))
	}
	header := http.Header{}
	for _, pair := range headers {
		header.Add(pair[0], pair[1])
	}
	header.Del("Content-Length") // the server frames the answer
	header.Del("Transfer-Encoding")
	m.host.Reply(m.encode(text, charsetName), status, header)
}

func (m *module) env(name string) string {
	value := strings.TrimSpace(os.Getenv(name))
	if value == "" {
		panic(m.vm.NewTypeError("the environment variable %s is not set", name))
	}
	return value
}
