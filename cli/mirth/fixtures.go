package mirth

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"ebb/engine/format/formats"
	module "ebb/engine/script/mirth"
	"ebb/eventlog/disk"
)

const (
	fixturePrefix = "mirth-"
	ignoreRule    = "# Messages exported from Mirth hold patient data.\n" + fixturePrefix + "*\n"
	// maxMessages bounds what one import holds in memory of all its message exports.
	maxMessages = 1 << 30
)

// readMessages makes fixtures from a message export: a file, or a folder or zip of them.
func (p *project) readMessages(name string) error {
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	files := os.DirFS(name)
	switch {
	case strings.EqualFold(filepath.Ext(name), ".zip"):
		archive, err := zip.OpenReader(name)
		if err != nil {
			return err
		}
		defer archive.Close()
		files = archive
	case !info.IsDir():
		return p.readMessageFile(os.DirFS(filepath.Dir(name)), filepath.Base(name))
	}
	return fs.WalkDir(files, ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		if err := p.readMessageFile(files, file); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		return nil
	})
}

func (p *project) readMessageFile(files fs.FS, name string) error {
	f, err := files.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	data, err := readLimited(f)
	if err != nil {
		return err
	}
	p.messageBytes += len(data)
	if p.messageBytes > maxMessages {
		return errors.New("the message exports are over 1 GiB in all")
	}
	notMessages := errors.New(`it is not an export of messages with the content "XML serialized message"`)
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("<")) {
		return notMessages
	}
	messages, err := parseElements(data)
	if err != nil {
		return err
	}
	if len(messages) == 1 && messages[0].name == "list" {
		messages = messages[0].children
	}
	for _, message := range messages {
		if message.name != "message" || message.find("connectorMessages") == nil {
			return notMessages
		}
		if why := p.addFixture(message); why != "" {
			p.skipped[why]++
		}
	}
	return nil
}

const notProcessed = "failed in a script in Mirth, or were not processed"

// addFixture returns why a message cannot be a fixture, if it cannot.
func (p *project) addFixture(message *element) (why string) {
	at := slices.IndexFunc(p.imported, func(c *channel) bool { return c.id == message.text("channelId") })
	if at < 0 {
		return "belong to a channel that is not in the export"
	}
	c := p.imported[at]
	connectors := map[string]*element{}
	for _, entry := range message.find("connectorMessages").entries() {
		connectors[entry.key] = entry.value
	}
	source := connectors["0"]
	input := source.raw("raw/content")
	switch {
	case source.is("raw/encrypted"):
		return "are encrypted; export them without encryption"
	case input == "":
		return "have no content"
	case source.text("status") == "ERROR" || source.text("status") == "RECEIVED":
		return notProcessed
	case c.format == "json":
		input = rowAsJSON(input)
	}
	if len(c.routed) > 0 {
		c.note("A message export does not show what router and alerts sent, so those destinations' fixtures expect nothing.")
	}
	outputs := map[string]string{}
	for e, name := range c.destinations {
		sent := connectors[e.text("metaDataId")]
		if sent == nil || sent.text("status") == "FILTERED" {
			continue
		}
		output, ok := sentBy(e, sent)
		if !ok {
			return notProcessed
		}
		outputs[name] = encode(output, e)
	}
	name := fixturePrefix + slug(message.text("messageId"), "0")
	if _, repeated := p.fixtures[c.fixturePath(name, c.format)]; !repeated {
		c.Fixtures++
	}
	p.fixtures[c.fixturePath(name, c.format)] = encode(input, c.xml.find("sourceConnector"))
	for destination, format := range c.outputFormats() {
		p.fixtures[c.fixturePath(name+"."+destination+".expected", format)] = outputs[destination]
	}
	if len(c.outputFormats()) == 0 {
		p.fixtures[c.fixturePath(name+".expected", c.format)] = source.raw("encoded/content")
	}
	return ""
}

// encode gives text the character set of a connector. Text that does not fit stays as it is, and its fixture fails.
func encode(text string, connector *element) string {
	charset, _ := module.Charset(charsetName(connector.find("properties")))
	if charset != nil && connector.text("transportName") != "SMTP Sender" {
		if encoded, err := charset.NewEncoder().String(text); err == nil {
			return encoded
		}
	}
	return text
}

func rowAsJSON(text string) string {
	var columns []string
	roots, _ := parseElements([]byte(text)) // what is not a row gives an empty one
	for _, root := range roots {
		for _, column := range root.children {
			columns = append(columns, quote(column.name)+":"+quote(column.value))
		}
	}
	return "{" + strings.Join(columns, ",") + "}"
}

// sentBy returns what a destination was given to send. Mirth keeps that as the connector's settings, filled in.
func sentBy(destination, message *element) (output string, ok bool) {
	roots, _ := parseElements([]byte(message.raw("sent/content"))) // without them, it is not known
	if len(roots) == 0 {
		return "", false
	}
	settings := roots[0]
	if destination.text("transportName") == "Database Writer" {
		statement := destination.raw("properties/query")
		names, values := parameterNames(statement), settings.find("parameters").texts()
		var columns []string
		for i, reference := range sqlParameter().FindAllString(statement, len(values)) {
			if column := quote(names[reference]) + ":" + quote(values[i]); !slices.Contains(columns, column) {
				columns = append(columns, column)
			}
		}
		return "{" + strings.Join(columns, ",") + "}", true
	}
	bodies := map[string]string{
		"TCP Sender": "template", "File Writer": "template", "Channel Writer": "channelTemplate", "SMTP Sender": "body",
	}
	if destination.text("transportName") == "HTTP Sender" && sendsBody(settings.text("method")) {
		return settings.raw("content"), true
	}
	if body := bodies[destination.text("transportName")]; body != "" {
		return settings.raw(body), true
	}
	return message.raw("encoded/content"), message.text("status") != "ERROR"
}

func (p *project) noteFixtures() {
	if len(p.fixtures) > 0 {
		p.notes = append(p.notes,
			"The fixtures hold patient data. A .gitignore beside them keeps them out of version control, "+
				"and no retention reaches them: delete channels/*/fixtures/"+fixturePrefix+"* after the cut-over.")
	}
	for _, why := range slices.Sorted(maps.Keys(p.skipped)) {
		p.notes = append(p.notes, fmt.Sprintf("No fixture was made of messages that %s: %d.", why, p.skipped[why]))
	}
}

// writeFixtures keeps a fixture that is there already.
func (p *project) writeFixtures() error {
	ignored := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(p.fixtures)) {
		file := filepath.Join(p.dir, name)
		if folder := filepath.Dir(file); !ignored[folder] {
			ignored[folder] = true
			if err := ignoreFixtures(folder); err != nil {
				return err
			}
		}
		err := disk.WriteNew(file, []byte(p.fixtures[name]), 0o600)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func ignoreFixtures(folder string) error {
	file := filepath.Join(folder, ".gitignore")
	rules, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return disk.WriteNew(file, []byte(ignoreRule), 0o644)
	}
	if err != nil || slices.Contains(strings.Fields(string(rules)), fixturePrefix+"*") {
		return err
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString("\n" + ignoreRule)
	return errors.Join(err, f.Close())
}

func (c *channel) fixturePath(name, format string) string {
	return path.Join(c.dir(), "fixtures", name+formats.Named(format).Extension)
}

// outputFormats gives the format of each destination in the channel's file, which may have been edited since its import.
func (c *channel) outputFormats() map[string]string {
	if c.formats != nil {
		return c.formats
	}
	text := []byte(c.yaml())
	if c.Kept {
		text, _ = os.ReadFile(filepath.Join(c.project.dir, c.dir(), "channel.yaml")) // it was read a moment ago
	}
	var settings struct {
		Destinations []struct{ Name, Format, Channel string }
	}
	_ = yaml.Unmarshal(text, &settings) // `ebb test` reports a fault better
	c.formats = map[string]string{}
	for _, d := range settings.Destinations {
		c.formats[d.Name] = cmp.Or(d.Format, c.format)
		isTarget := func(other *channel) bool { return other.Name == d.Channel }
		if at := slices.IndexFunc(c.project.known, isTarget); at >= 0 {
			c.formats[d.Name] = c.project.known[at].format
		}
	}
	return c.formats
}
