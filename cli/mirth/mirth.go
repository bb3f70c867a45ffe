// Package mirth owns `ebb import mirth`. It turns Mirth Connect's exports into the files of an Ebb project, and lists as a
// todo whatever would not work as it did. The scripts that it writes run on the module in engine/script/mirth.
package mirth

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	module "ebb/engine/script/mirth"
	"ebb/eventlog/disk"
)

// Result is what an import did.
type Result struct {
	Channels []Channel `json:"channels"`
	Notes    []string  `json:"notes"`
}

// Channel is one imported channel.
type Channel struct {
	Name   string `json:"name"`
	Source string `json:"source"` // its name in Mirth
	File   string `json:"file"`   // the export that it came from
	Ready  bool   `json:"ready"`
	// Kept says that it had been imported before, and was left as it is.
	Kept     bool     `json:"kept"`
	Todo     []Todo   `json:"todo"`
	Notes    []string `json:"notes"`
	Env      []string `json:"env"` // the variables to set
	Fixtures int      `json:"fixtures"`
}

// A Todo is something that Ebb would do differently from Mirth.
type Todo struct {
	Where string `json:"where"`
	Why   string `json:"why"`
}

// An Import has been worked out, and has written nothing yet.
type Import struct{ project *project }

type project struct {
	*export
	dir      string
	imported []*channel
	known    []*channel // those, and the ones imported before
	globals  map[string]bool
	notes    []string

	files        map[string]string // to write, by path in the project
	fixtures     map[string]string
	skipped      map[string]int // how many messages gave no fixture, by reason
	messageBytes int
	names        nameSet
	claims       map[string]string // the channel that has each port and source folder

	connections     object
	connectionNames nameSet
	connected       []*channel
}

// Plan reads the exports, and what the project in dir already has. A file that cannot be used is an *InputError.
func Plan(dir string, exports, messages []string) (*Import, error) {
	x, err := readExport(exports)
	if err != nil {
		return nil, err
	}
	p := &project{
		export: x, dir: dir, globals: map[string]bool{}, files: map[string]string{}, fixtures: map[string]string{},
		skipped: map[string]int{}, names: nameSet{}, claims: map[string]string{}, connectionNames: nameSet{},
	}
	earlier, err := p.survey()
	if err != nil {
		return nil, err
	}
	for _, text := range x.globalScripts {
		findGlobals(&element{value: text}, p.globals)
	}
	for _, e := range x.channels {
		findGlobals(e.element, p.globals)
		c := &channel{project: p, xml: e.element, id: e.text("id"), format: formatOf(e.find("sourceConnector"))}
		c.Source, c.File = e.text("name"), e.file
		same := func(old *channel) bool { return old.id == c.id && old.Source == oneLine(c.Source) }
		if at := slices.IndexFunc(earlier, same); at >= 0 {
			c.Name = earlier[at].Name
			c.Todo = earlier[at].Todo
			c.Kept = true
		} else {
			c.Name = p.names.claim(slug(c.Source, "channel"), "-")
		}
		c.nameDestinations()
		p.imported = append(p.imported, c)
	}
	p.known = slices.Concat(p.imported, earlier)
	for _, c := range p.imported {
		if !c.Kept {
			c.convert()
		}
	}
	for _, c := range p.imported {
		c.storage()
	}
	for _, file := range messages {
		if err := p.readMessages(file); err != nil {
			return nil, &InputError{file, err}
		}
	}
	p.noteFixtures()
	if x.alerts > 0 {
		p.notes = append(p.notes,
			"Mirth's alerts were not imported. Ebb raises its own alarms, which `notify` in ebb.yaml sends on.")
	}
	return &Import{p}, nil
}

const headline = "# Imported from the Mirth Connect channel %s, id %s.\n"

var headlinePattern = lazyRegexp(`(?m)^# Imported from the Mirth Connect channel (.*), id (\S*)\.\r?$`)

// survey notes the names, ports and folders that the project's channels have, and returns those that came from Mirth.
func (p *project) survey() (earlier []*channel, err error) {
	var settings struct{ Connections map[string]yaml.Node }
	if text, err := os.ReadFile(filepath.Join(p.dir, "ebb.yaml")); err == nil {
		_ = yaml.Unmarshal(text, &settings) // `ebb validate` reports a fault better
	}
	for name := range settings.Connections {
		p.connectionNames.claim(name, "")
	}
	folders, err := os.ReadDir(filepath.Join(p.dir, "channels"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, folder := range folders {
		name := folder.Name()
		p.names.claim(name, "")
		text, _ := os.ReadFile(filepath.Join(p.dir, "channels", name, "channel.yaml")) // without one it has only its name
		var settings struct {
			Format string
			Source map[string]struct{ Port, Dir yaml.Node }
			Todo   []Todo
		}
		_ = yaml.Unmarshal(text, &settings)
		for _, source := range settings.Source {
			p.claim("port "+source.Port.Value, name)
			p.claim("dir "+path.Clean(source.Dir.Value), name)
		}
		if match := headlinePattern().FindSubmatch(text); match != nil {
			old := Channel{Name: name, Source: string(match[1]), Todo: settings.Todo}
			earlier = append(earlier, &channel{Channel: old, id: string(match[2]), format: cmp.Or(settings.Format, "hl7")})
		}
	}
	return earlier, nil
}

func (p *project) claim(what, channel string) (other string, taken bool) {
	if other, taken = p.claims[what]; !taken {
		p.claims[what] = channel
	}
	return other, taken
}

// addShared adds a file that channels share, and returns its path. If a file with other content
// has the name, the new one gets a number.
func (p *project) addShared(file, content string) string {
	base, extension, _ := strings.Cut(file, ".")
	for n := 2; ; n++ {
		planned, isPlanned := p.files[file]
		existing, err := os.ReadFile(filepath.Join(p.dir, file))
		switch {
		case isPlanned && planned == content, err == nil && string(existing) == content:
			return file
		case !isPlanned && err != nil:
			p.files[file] = content
			return file
		}
		file = base + "-" + strconv.Itoa(n) + "." + extension
	}
}

func (p *project) addTemplate(t *codeTemplate) {
	if t.path == "" {
		t.path = p.addShared(path.Join("mirth", slug(t.name, "template")+module.Suffix), t.script.code)
		t.script.path = t.path
	}
}

// Write adds the files to the project, which must have its ebb.yaml. It overwrites nothing.
func (i *Import) Write() (Result, error) {
	p := i.project
	if err := p.addConnections(); err != nil {
		return Result{}, err
	}
	result := Result{Notes: p.notes}
	for _, name := range slices.Sorted(maps.Keys(p.files)) {
		if err := disk.WriteNew(filepath.Join(p.dir, name), []byte(p.files[name]), 0o644); err != nil {
			return result, err
		}
	}
	for _, c := range p.imported {
		c.Ready = len(c.Todo) == 0
		result.Channels = append(result.Channels, c.Channel)
		if c.Kept {
			continue
		}
		if err := disk.WriteNew(filepath.Join(p.dir, c.dir(), "channel.yaml"), []byte(c.yaml()), 0o644); err != nil {
			return result, err
		}
	}
	return result, p.writeFixtures()
}

func (c *channel) yaml() string {
	var text strings.Builder
	text.WriteString("# yaml-language-server: $schema=../../schemas/channel.schema.json\n")
	fmt.Fprintf(&text, headline, oneLine(c.Source), oneLine(c.id))
	for line := range strings.Lines(withNewlines(c.xml.text("description"))) {
		text.WriteString(strings.TrimSpace("# "+oneLine(line)) + "\n")
	}
	text.WriteString("#\n")
	for _, note := range c.Notes {
		text.WriteString("# Note: " + note + "\n")
	}
	if len(c.Todo) > 0 {
		var items list
		for _, item := range c.Todo {
			items = append(items, object{{"where", item.Where}, {"why", item.Why}})
		}
		text.WriteString("\n# The channel does not start while one of these is left. " +
			"Remove each when you have dealt with it.\n")
		text.WriteString(toYAML(object{{"todo", items}}) + "\n")
	}
	return text.String() + toYAML(c.settings)
}

var connectionsLine = lazyRegexp(`(?m)^connections:[ \t]*(?:#.*)?\r?\n(?:[ \t]*(?:#.*)?\r?\n)*( +)`)

// addConnections adds lines to ebb.yaml, and changes none. If the file's layout does not allow that, it leaves a todo.
func (p *project) addConnections() error {
	if len(p.connections) == 0 {
		return nil
	}
	file, err := filepath.EvalSymlinks(filepath.Join(p.dir, "ebb.yaml"))
	if err != nil {
		return err
	}
	old, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	section := toYAML(object{{"connections", p.connections}})
	text := slices.Concat(old, []byte("\n"+section))
	if at := connectionsLine().FindSubmatchIndex(old); at != nil {
		var lines []byte
		for line := range strings.Lines(toYAML(p.connections)) {
			lines = slices.Concat(lines, old[at[2]:at[3]], []byte(line))
		}
		text = slices.Concat(old[:at[2]], lines, old[at[2]:])
	}
	var check struct{ Connections map[string]yaml.Node }
	if yaml.Unmarshal(text, &check) != nil || len(check.Connections) < len(p.connections) {
		spare := p.addShared("mirth/connections.yaml", section)
		for _, c := range p.connected {
			c.todo("ebb.yaml", "its connection could not be added: copy it from %s", spare)
		}
		return nil
	}
	info, err := os.Stat(file)
	if err != nil {
		return err
	}
	if err := disk.WriteNew(file+".importing", text, info.Mode().Perm()); err != nil {
		return err
	}
	return os.Rename(file+".importing", file)
}
