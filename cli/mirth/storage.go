package mirth

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

func (c *channel) metadata() *element {
	return cmp.Or(c.xml.find("exportData/metadata"), c.project.metadata[c.id])
}

func (c *channel) retention() {
	pruning := cmp.Or(c.metadata().find("pruningSettings"), c.xml.find("properties"))
	rows := pruning.number("pruneMetaDataDays")
	content := pruning.number("pruneContentDays")
	pruner := c.project.pruner
	switch {
	case rows <= 0 && content <= 0:
		c.settings.set("retention", "forever")
		c.note("The export shows no pruning, so retention is forever. Choose a period.")
		return
	case pruner.isNot("enabled"):
		c.settings.set("retention", "forever")
		c.note("The server's data pruner is off, so retention is forever. Choose a period.")
		return
	case pruning.isNot("archiveEnabled"):
	case strings.Contains(pruner.text("archiveEnabled"), "true"):
		c.todo("Summary, message pruning",
			"Mirth's pruner archives what it removes: set defaults.retention.archive in ebb.yaml")
	case pruner == nil:
		c.note("Only a whole-server export shows whether Mirth's pruner runs and archives. " +
			"If it archives, set defaults.retention.archive in ebb.yaml before the first start.")
	}
	days := func(n int) string {
		if n <= 0 || n > 100*365 {
			return "forever"
		}
		return strconv.Itoa(n) + "d"
	}
	var rule object
	if content > 0 && (rows <= 0 || content < rows) {
		rule.set("content", days(content))
	}
	rule.set("metadata", days(rows))
	if pruning.is("pruneErroredMessages") && rows > 0 {
		rule.set("failed", days(rows))
	}
	if len(rule) == 1 {
		c.settings.set("retention", days(rows))
	} else {
		c.settings.set("retention", rule)
	}
}

func storesNoContent(channel *element) bool {
	mode := channel.text("properties/messageStorageMode")
	return mode == "METADATA" || mode == "DISABLED"
}

func (c *channel) storage() {
	properties := c.xml.find("properties")
	content := "keep"
	// A channel that stores no content answers as its destinations do, and can neither hand a message on nor be handed one.
	linked := len(c.targets) > 0 || slices.ContainsFunc(c.project.imported, func(other *channel) bool {
		return slices.Contains(other.targets, c)
	})
	switch storesNone := storesNoContent(c.xml); {
	case storesNone && len(c.outputs) > 0 && !linked:
		content = "none"
	case storesNone:
		content = "dropAfterDelivery"
	case properties.is("removeContentOnCompletion") && properties.is("removeOnlyFilteredOnCompletion"):
		c.note("Mirth removed the content of filtered messages at once. Ebb keeps it as long as the others'.")
	case properties.is("removeContentOnCompletion"):
		content = "dropAfterDelivery"
	}
	if c.unacknowledged && content != "keep" {
		content = "keep"
		c.note("Its content is kept, though Mirth's was not, since a receiver that never answers may have missed a message.")
	}
	c.settings.set("storage", object{{"content", content}})
}

var hl7Mapping = lazyRegexp(
	`^msg\['\w{3}'\](?:\[0\])?\['\w{3}\.\d+'\](?:\[0\])?\['(\w{3}\.\d+\.\d+)'\](?:\.toString\(\))?;?$`)

// columns makes a field of each metadata column that is a place in an HL7 message. The others go in ctx.meta.
func (c *channel) columns() (settings object) {
	paths := map[string]string{"mirth_source": "MSH.4.1", "mirth_type": "MSH.9.1+MSH.9.2"}
	for _, step := range stepsOf(c.xml.find("sourceConnector/transformer")) {
		match := hl7Mapping().FindStringSubmatch(step.text("mapping"))
		if kindOf(step) == "MapperStep" && match != nil && defaultAndReplacements(step) == "" {
			paths[step.text("variable")] = match[1]
		}
	}
	var fields, fromScripts object
	var index list
	for _, column := range c.xml.find("properties/metaDataColumns").all() {
		variable := column.text("mappingName")
		builtIn := strings.HasPrefix(variable, "mirth_") && !c.written[variable]
		if variable == "" || (builtIn && c.format != "hl7") {
			continue
		}
		name := c.metaNames.claim(prefixIfDigit(snakeCase(column.text("name"), "column"), "_"), "_")
		if path := paths[variable]; path != "" && c.format == "hl7" {
			fields.set(name, path)
			if !builtIn {
				index = append(index, name)
			}
			continue
		}
		fromScripts.set(name, variable)
		c.note("The column %s is kept in ctx.meta.%s. To search, hold or purge by it, add a field with its path.",
			column.text("name"), name)
	}
	if len(fromScripts) > 0 {
		c.scripted = true
		c.transform.set("columns", fromScripts)
	}
	if len(fields) > 0 {
		settings.set("fields", fields)
	}
	if len(index) > 0 {
		settings.set("index", index)
	}
	return settings
}
