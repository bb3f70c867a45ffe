package mirth

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	module "ebb/engine/script/mirth"
)

var (
	dataTypes = []string{"HL7V2", "HL7V3", "XML", "JSON", "RAW", "DELIMITED"}
	// typeDefaults are the settings of data types as ebb/mirth has them unless it is told otherwise.
	typeDefaults = object{
		{"segmentDelimiter", "\r"}, {"convertLineBreaks", true}, {"handleRepetitions", true}, {"handleSubcomponents", true},
		{"stripNamespaces", false}, {"columnDelimiter", ","}, {"recordDelimiter", "\n"}, {"quoteToken", `"`},
		{"quoteEscapeToken", `\`}, {"escapeWithDoubleQuote", true}, {"numberedRows", false}, {"ignoreCR", true},
	}
	delimiterEscape = lazyRegexp(`\\[btnfr]|0x[0-9a-fA-F]{2}`)
)

// dataType returns a type's name, or an object if any of its settings is not the default.
// Of the elements that have a setting, the first counts.
func (c *channel) dataType(place, name string, from ...*element) any {
	if !slices.Contains(dataTypes, name) {
		c.todo(place, "Ebb has no %s data type: take the message as text, and read it in JavaScript", name)
		return "RAW"
	}
	merged := &element{}
	for _, e := range from {
		merged.children = append(merged.children, e.all()...)
		if e.is("useStrictParser") {
			c.todo(place, "it uses the strict HL7 parser, whose paths differ: "+
				"change them to the form msg['PID']['PID.5']['PID.5.1']")
		}
	}
	settings := object{{"type", name}}
	for _, setting := range typeDefaults {
		var value any = unescapeDelimiter(merged.raw(setting.key))
		if _, isBool := setting.value.(bool); isBool {
			value = merged.is(setting.key)
		}
		idle := name == "HL7V2" && setting.key == "stripNamespaces" // it is for the strict parser
		if merged.raw(setting.key) != "" && value != setting.value && !idle {
			settings.set(setting.key, value)
		}
	}
	var names, widths list
	for _, column := range merged.find("columnNames").texts() {
		names = append(names, column)
	}
	for _, text := range merged.find("columnWidths").texts() {
		width, _ := strconv.Atoi(text) // Mirth writes only numbers
		widths = append(widths, width)
	}
	if len(names) > 0 {
		settings.set("columnNames", names)
	}
	if len(widths) > 0 {
		settings.set("columnWidths", widths)
	}
	if len(settings) == 1 {
		return name
	}
	return settings
}

func unescapeDelimiter(text string) string {
	if len(text) >= 2 && text[0] == '"' && text[len(text)-1] == '"' {
		return text[1 : len(text)-1]
	}
	return delimiterEscape().ReplaceAllStringFunc(text, func(escape string) string {
		plain, _ := strconv.Unquote(`"` + strings.Replace(escape, "0x", `\u00`, 1) + `"`) // the pattern allows nothing else
		return plain
	})
}

func charsetName(properties *element) string {
	return cmp.Or(properties.text("charsetEncoding"), properties.text("charset"))
}

// charset returns a connector's character set, or "" for UTF-8, which is also taken for Mirth's default.
func (c *channel) charset(place string, properties *element) string {
	name := charsetName(properties)
	if name == "DEFAULT_ENCODING" || name == "NONE" {
		return ""
	}
	charset, err := module.Charset(name)
	if err != nil {
		c.todo(place, "%v: set charset in transform.js", err)
	}
	if charset == nil {
		return ""
	}
	c.scripted = true
	return name
}
