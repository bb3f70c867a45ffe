package mirth

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// An InputError is a file that cannot be imported.
type InputError struct {
	File string
	Err  error
}

func (e *InputError) Error() string { return fmt.Sprintf("cannot import %s: %v", e.File, e.Err) }
func (e *InputError) Unwrap() error { return e.Err }

// An export is all that the given files hold.
type export struct {
	channels      []exportedChannel
	templates     []*codeTemplate
	configuration map[string]string
	globalScripts map[string]string
	// metadata has the pruning settings of a whole-server export, by channel id.
	metadata map[string]*element
	pruner   *element // nil unless a whole server was exported
	alerts   int
}

type exportedChannel struct {
	*element
	file string
}

// A codeTemplate is code that Mirth puts before the scripts of the channels that its library is enabled for.
type codeTemplate struct {
	id, name, code string
	compiled       bool // it is there for what it does, whether or not anything calls it
	contexts       []string
	library        *element // nil: any channel may use it
	owner          *element // the channel that it was exported with, if any

	script *script // once it has been rewritten
	path   string  // once it has been written
}

func readExport(files []string) (*export, error) {
	x := &export{configuration: map[string]string{}, globalScripts: map[string]string{}, metadata: map[string]*element{}}
	for _, file := range files {
		if err := x.readFile(file); err != nil {
			return nil, &InputError{file, err}
		}
	}
	if len(x.channels) == 0 {
		return nil, &InputError{strings.Join(files, ", "), errors.New("there is no channel in it")}
	}
	return x, nil
}

func (x *export) readFile(file string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Size() > maxFile {
		return errFileTooLarge
	}
	data, err := readLimited(f)
	if err != nil {
		return err
	}
	if strings.EqualFold(filepath.Ext(file), ".properties") {
		x.readProperties(string(data))
		return nil
	}
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("<")) {
		return errors.New("it is not XML")
	}
	roots, err := parseElements(data)
	if err != nil {
		return err
	}
	for _, root := range roots {
		if err := x.read(root, file); err != nil {
			return err
		}
	}
	return nil
}

func (x *export) read(e *element, file string) error {
	switch e.name {
	case "channel":
		return x.readChannel(e, file)
	case "channelGroup":
		return x.readEach(e.find("channels"), file)
	case "list":
		return x.readEach(e, file)
	case "codeTemplateLibrary":
		x.readLibrary(e, nil)
	case "codeTemplate":
		x.readTemplate(e, nil, nil)
	case "alertModel":
		x.alerts++
	case "map":
		x.readMap(e)
	case "serverConfiguration":
		return x.readServer(e, file)
	case "message":
		return errors.New("it holds messages: give it with --messages")
	default:
		return fmt.Errorf("<%s> is not a channel, a group, a code template library or a server's configuration", e.name)
	}
	return nil
}

func (x *export) readEach(list *element, file string) error {
	for _, e := range list.all() {
		if err := x.read(e, file); err != nil {
			return err
		}
	}
	return nil
}

func (x *export) readChannel(e *element, file string) error {
	version := cmp.Or(e.attribute("version"), e.text("version"))
	major, _, _ := strings.Cut(version, ".")
	if n, err := strconv.Atoi(major); err == nil && n < 3 {
		return fmt.Errorf("it is from Mirth %s: import it into Mirth 3 or later, and export it again", version)
	}
	if e.find("sourceConnector") == nil {
		return fmt.Errorf("the channel %q has no source connector", cmp.Or(e.text("name"), e.text("id")))
	}
	x.channels = append(x.channels, exportedChannel{e, file})
	for _, library := range cmp.Or(e.find("exportData/codeTemplateLibraries"), e.find("codeTemplateLibraries")).all() {
		x.readLibrary(library, e)
	}
	return nil
}

func (x *export) readServer(e *element, file string) error {
	x.readMap(e.find("globalScripts"))
	x.readMap(e.find("configurationMap"))
	x.pruner = &element{}
	for _, plugin := range e.find("pluginProperties").entries() {
		if plugin.key != "Data Pruner" {
			continue
		}
		for _, property := range plugin.value.all() {
			setting := &element{name: property.attribute("name"), value: property.value}
			x.pruner.children = append(x.pruner.children, setting)
		}
	}
	for _, metadata := range e.find("channelMetadataMap").entries() {
		x.metadata[metadata.key] = metadata.value
	}
	x.alerts += len(e.find("alerts").all())
	return errors.Join(
		x.readEach(e.find("channels"), file),
		x.readEach(e.find("codeTemplateLibraries"), file),
		x.readEach(e.find("codeTemplates"), file),
	)
}

// readMap takes the global scripts or the configuration map.
func (x *export) readMap(e *element) {
	for _, entry := range e.entries() {
		isScript := slices.Contains([]string{"Deploy", "Undeploy", "Shutdown", "Preprocessor", "Postprocessor"}, entry.key)
		switch {
		case entry.value.name != "string":
			x.configuration[entry.key] = entry.value.raw("value")
		case isScript:
			x.globalScripts[entry.key] = entry.value.value
		default:
			x.configuration[entry.key] = entry.value.value
		}
	}
}

var (
	propertyLine   = lazyRegexp(`(?m)^[ \t]*((?:[^#!\s=:\\]|\\.)(?:[^\s=:\\]|\\.)*)[ \t]*[=:]?[ \t]*(.*)$`)
	propertyEscape = lazyRegexp(`\\(u[0-9a-fA-F]{4}|.)`)
	continuedLine  = lazyRegexp(`([^\\](?:\\\\)*)\\\n[ \t]*`)
)

// readProperties takes the configuration map as Mirth exports it: a Java properties file.
func (x *export) readProperties(text string) {
	unescape := func(escape string) string {
		if plain, err := strconv.Unquote(`"` + escape + `"`); err == nil && strings.Contains("tnrfu", escape[1:2]) {
			return plain
		}
		return escape[1:]
	}
	text = continuedLine().ReplaceAllString(strings.ReplaceAll(text, "\r\n", "\n"), "$1")
	for _, line := range propertyLine().FindAllStringSubmatch(text, -1) {
		key := propertyEscape().ReplaceAllStringFunc(line[1], unescape)
		x.configuration[key] = propertyEscape().ReplaceAllStringFunc(line[2], unescape)
	}
}

func (x *export) readLibrary(library, owner *element) {
	for _, e := range library.find("codeTemplates").all() {
		x.readTemplate(e, library, owner)
	}
}

func (x *export) readTemplate(e, library, owner *element) {
	kind := cmp.Or(e.text("properties/type"), e.text("type"))
	if kind != "FUNCTION" && kind != "COMPILED_CODE" {
		return // the others are only text to drag into an editor
	}
	x.templates = append(x.templates, &codeTemplate{
		id:       e.text("id"),
		name:     e.text("name"),
		code:     cmp.Or(e.raw("properties/code"), e.raw("code")),
		compiled: kind == "COMPILED_CODE",
		contexts: e.find("contextSet/delegate").texts(),
		library:  library,
		owner:    owner,
	})
}

// templatesFor lists the code templates that a channel's scripts can use, each once, preferring the channel's own copy.
func (x *export) templatesFor(channel *element) (found []*codeTemplate) {
	id := channel.text("id")
	for _, t := range x.templates {
		enabled := slices.Contains(t.library.find("enabledChannelIds").texts(), id)
		disabled := slices.Contains(t.library.find("disabledChannelIds").texts(), id)
		byDefault := t.library.is("includeNewChannels") && !disabled
		if !enabled && !byDefault && t.library != nil && t.owner != channel {
			continue
		}
		at := slices.IndexFunc(found, func(other *codeTemplate) bool { return other.id == t.id && t.id != "" })
		if at < 0 {
			found = append(found, t)
		} else if t.owner == channel {
			found[at] = t
		}
	}
	return found
}
