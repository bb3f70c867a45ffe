package mirth

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// A read is a script's or a template's use of a map's key.
type read struct {
	where   string
	mapName string // "" when every map is searched
	key     string
	literal bool
}

// resolveReads decides, once every write is known, where each value that is read would have come from.
func (c *channel) resolveReads() {
	for _, r := range c.reads {
		anyMap := r.mapName == ""
		_, configured := c.project.configuration[r.key]
		answers := anyMap || r.mapName == "responseMap"
		seesSourceMap := anyMap || r.mapName == "sourceMap" || r.mapName == "channelMap"
		switch {
		case !r.literal:
			c.resolveAnyKey(r)
		case answers && c.answering[r.key]:
			c.todo(r.where, "it reads the answer of %s: %s", r.key, whyAnswer)
		case r.mapName == "configurationMap" && !configured:
			c.todo(r.where,
				"the configuration map has no %s: import the map too, or add it to configuration in transform.js", r.key)
		case r.mapName == "configurationMap", anyMap && configured:
			c.configured[r.key] = true
		case r.mapName != "sourceMap" && c.written[r.key], c.sourceKey == r.key, strings.HasPrefix(r.key, "mirth_"):
		case slices.Contains(missingSourceKeys, r.key) && seesSourceMap:
			c.todo(r.where, "it reads %s from the source map: %s", r.key, whyRequest)
		case anyMap && c.project.globals[r.key]:
			c.todo(r.where, "it reads %s from a global map: %s", r.key, whyGlobal)
		case anyMap && !c.writesAnyKey:
			c.unset[r.key] = true
		}
	}
	if len(c.unset) > 0 {
		c.note("Nothing in the export sets %s. "+
			"If Mirth's configuration map or a global map did, add them to configuration in transform.js.",
			strings.Join(slices.Sorted(maps.Keys(c.unset)), ", "))
	}
}

func (c *channel) resolveAnyKey(r read) {
	switch {
	case r.mapName == "responseMap" && len(c.answering) > 0:
		c.todo(r.where, "it reads the response map: %s", whyAnswer)
	case r.mapName == "sourceMap":
		c.todo(r.where, "it reads the source map by a computed key: %s", whyRequest)
	case r.mapName == "configurationMap" && len(c.project.configuration) == 0:
		c.todo(r.where, "it reads the configuration map: import the map too, or add configuration to transform.js")
	case cmp.Or(r.mapName, "configurationMap") == "configurationMap":
		for key := range c.project.configuration {
			c.configured[key] = true
		}
	}
}

// globalWrite finds the keys that any script of an export puts in a global map.
var globalWrite = lazyRegexp(`(?m)^[^/\n]*(?:globalMap\.put|\$g)\s*\(\s*['"]([^'"]+)['"]\s*,`)

func findGlobals(e *element, keys map[string]bool) {
	if strings.Contains(e.value, "globalMap") || strings.Contains(e.value, "$g") {
		for _, match := range globalWrite().FindAllStringSubmatch(e.value, -1) {
			keys[match[1]] = true
		}
	}
	if e.text("scope") == "GLOBAL" {
		keys[e.text("variable")] = true
	}
	for _, child := range e.children {
		findGlobals(child, keys)
	}
}
