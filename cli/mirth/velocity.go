package mirth

import (
	"slices"
	"strings"
)

// A part of a connector's template is text, or a reference such as ${message.encodedData}.
type part struct {
	text string // as it was written
	name string // the variable that a reference starts at; "" for text
	code string // JavaScript that gives its value from v
}

type template []part

var (
	directive = lazyRegexp(
		`#\{?(if|elseif|else|end|foreach|set|macro|parse|include|evaluate|define|break|stop)\b|##|#\*|#\[\[|\\\$`)
	referenceHead = lazyRegexp(`^\$(!?)(\{?)([A-Za-z_][\w-]*)`)
	referenceStep = lazyRegexp(`^\.([A-Za-z_][\w-]*)(\(\s*)?`)
	textArgument  = lazyRegexp(`^(?:'([^']*)'|"([^"$]*)")`)
	plainMethods  = strings.Fields("toString trim toUpperCase toLowerCase length getMessage")
)

// template reads one of Mirth's Velocity templates. What it cannot convert is a todo, and stays as text.
func (c *channel) template(where, text string) (t template) {
	if strings.Contains(text, "$") && directive().MatchString(text) {
		c.todo(where, "it has Velocity's %s: write the template as JavaScript in transform.js", directive().FindString(text))
		return template{{text: text}}
	}
	start := 0
	for at := 0; at < len(text); at++ {
		if text[at] != '$' || !referenceHead().MatchString(text[at:]) {
			continue
		}
		p, ok := c.reference(where, text[at:], 0)
		if !ok {
			c.todo(where, "%s is not supported: write it as JavaScript in transform.js", p.text)
			continue
		}
		if start < at {
			t = append(t, part{text: text[start:at]})
		}
		t = append(t, p)
		start = at + len(p.text)
		at = start - 1
	}
	if start < len(text) {
		t = append(t, part{text: text[start:]})
	}
	return t
}

// reference reads the reference that text starts with.
func (c *channel) reference(where, text string, depth int) (p part, ok bool) {
	head := referenceHead().FindStringSubmatch(text)
	if head == nil || depth > 8 {
		return p, false
	}
	p.name = head[3]
	rest, path := text[len(head[0]):], p.name
	ok = !slices.Contains([]string{"HASH", "DICOMMESSAGE", "ATTACH"}, p.name)
	for ok {
		step := referenceStep().FindStringSubmatch(rest)
		if step == nil {
			break
		}
		rest = rest[len(step[0]):]
		ok = p.code == ""
		if p.name == "message" && path == p.name {
			ok = slices.Contains(members["connectorMessage"], step[1])
		}
		path += "." + step[1]
		switch {
		case step[2] == "":
		case strings.HasPrefix(rest, ")"):
			ok = ok && (slices.Contains(plainMethods, step[1]) || p.name == "message")
			rest = rest[1:]
			path += "()"
		default:
			p.code, rest, ok = c.toolCall(where, path, rest, depth)
		}
	}
	if head[2] != "" && ok {
		rest, ok = strings.CutPrefix(rest, "}")
	}
	p.text = text[:len(text)-len(rest)]
	if !ok || p.code != "" {
		return p, ok
	}
	switch p.name {
	case "date", "maps", "XmlUtil", "JsonUtil":
		return p, false
	case "COUNT":
		c.note("${COUNT} is now the message's id, which does not start again at each deploy.")
	case "message", "channelId", "channelName", "UUID", "DATE", "SYSTIME", "originalFilename":
	default:
		c.reads = append(c.reads, read{where, "", p.name, true})
	}
	switch {
	case head[1] != "":
		p.code = "v.get(" + quote(path) + `, "")`
	case head[2] == "":
		p.code = "v.get(" + quote(path) + ", " + quote(p.text) + ")"
	default:
		p.code = "v.get(" + quote(path) + ")"
	}
	return p, true
}

// toolCall converts a call with one argument, which text starts with.
func (c *channel) toolCall(where, function, text string, depth int) (code, rest string, ok bool) {
	tool, method, _ := strings.Cut(function, ".")
	if literal := textArgument().FindStringSubmatch(text); literal != nil {
		argument := literal[1] + literal[2]
		rest = text[len(literal[0]):]
		switch function {
		case "date.get":
			code = "v.date(" + quote(argument) + ")"
			ok = true
		case "maps.get":
			code = "v.message.find(" + quote(argument) + ", " + quote("${maps.get("+literal[0]+")}") + ")"
			ok = true
			c.reads = append(c.reads, read{where, "", argument, true})
		}
	} else if inner, found := c.reference(where, text, depth+1); found {
		code = "v." + function + "(" + inner.code + ")"
		rest = text[len(inner.text):]
		ok = strings.HasSuffix(tool, "Util") && slices.Contains(members[tool], method)
	}
	rest, closed := strings.CutPrefix(strings.TrimLeft(rest, " "), ")")
	return code, rest, ok && closed
}

// code is a JavaScript expression for the template's text.
func (t template) code() string {
	if len(t) == 1 && strings.HasPrefix(t[0].code, "v.get(") {
		return t[0].code
	}
	var code strings.Builder
	for _, p := range t {
		if p.name == "" {
			code.WriteString(inTemplate.Replace(p.text))
		} else {
			code.WriteString("${" + p.code + "}")
		}
	}
	return "`" + code.String() + "`"
}

func (t template) String() string {
	var text strings.Builder
	for _, p := range t {
		text.WriteString(p.text)
	}
	return text.String()
}

func (t template) isText() bool {
	return !slices.ContainsFunc(t, func(p part) bool { return p.name != "" })
}
