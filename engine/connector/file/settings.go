package file

import (
	"io/fs"
	"path"
	"strings"
	"time"

	"ebb/engine/config"
	"ebb/engine/connection"
	"ebb/engine/connector"
	"ebb/engine/template"
)

// Kind is the `file` source and destination.
var Kind = connector.Kind{Key: "file", ReadSource: readSource, ReadDestination: readDestination}

// folderKeys are the keys that readFolder reads, and more.
func folderKeys(more ...string) []string { return append([]string{"connection", "dir"}, more...) }

// readFolder returns a nil Remote for a folder on this machine.
func readFolder(b config.Block, use config.Use, example string) (Remote, string) {
	return connection.Folder(b, use, b.Channel().Name, example)
}

func where(remote Remote, dir string) string {
	if remote == nil {
		return dir
	}
	return remote.String() + ":" + dir
}

func localFolder(remote Remote, dir string) string {
	if remote != nil {
		return ""
	}
	return dir
}

// SourceSettings is a folder whose files are read.
type SourceSettings struct {
	Remote        Remote
	Dir           string // it may not exist yet
	Patterns      []string
	ByName        bool // `order: name`
	MinAge        time.Duration
	Every         time.Duration // between looks at the folder; 0 for the usual
	KeepProcessed bool
	Schedule      *config.Schedule // nil: as they appear
}

func readSource(v config.Value) connector.SourceSettings {
	b := v.Doc("Takes the files in a folder.").
		Block(folderKeys("pattern", "order", "minAge", "keepProcessed", "schedule", "every")...)
	s := SourceSettings{
		ByName:        b.Get("order").Choice("written", "name") == "name",
		MinAge:        b.Get("minAge").Doc("How long a file must be unchanged before it is read.").Wait(time.Second),
		KeepProcessed: b.Get("keepProcessed").Doc("Moves a file to processed/ in place of removing it.").Boolean(),
		Schedule:      b.Get("schedule").Doc("Reads the folder only at these times, in cron's form.").Schedule(),
	}
	s.Remote, s.Dir = readFolder(b, config.SourceDir, "../../data/in")
	if every := b.Get("every").Doc("The time between looks at the folder; 5s over a connection."); every.Present() {
		s.Every = every.Duration(pollLocal)
		b.Get("schedule").Refuse("remove one of the two", "and every are both set")
	}
	patterns := b.Get("pattern").Doc("The names to take, such as *.hl7. Case does not count.")
	for _, item := range patterns.Scalars() {
		pattern := item.Text()
		if _, err := path.Match(pattern, ""); err != nil || strings.ContainsAny(pattern, "/{,;") {
			item.Fail(`use * ? and [a-z] on the name alone, and give several as ["*.hl7", "*.txt"]`,
				"is %q, which is not a pattern for a name", pattern)
		}
		s.Patterns = append(s.Patterns, pattern)
	}
	if len(s.Patterns) == 0 {
		patterns.Refuse("name at least one, or remove the key to take all files", "is an empty list")
	}
	return s
}

// Traits describes the source.
func (s SourceSettings) Traits() config.SourceTraits {
	return config.SourceTraits{Where: where(s.Remote, s.Dir), Polls: true, Folder: localFolder(s.Remote, s.Dir)}
}

// DestinationSettings is a folder that files are written to.
type DestinationSettings struct {
	Remote Remote
	Dir    string           // it may not exist yet
	Name   string           // a template, or ""
	Batch  *config.Schedule // nil: a file for each delivery
}

func readDestination(v config.Value) connector.DestinationSettings {
	b := v.Doc("Writes each message as a file.").Block(folderKeys("name", "batch")...)
	name := b.Get("name").Doc("The file's name, which may hold {name} and subfolders.")
	d := DestinationSettings{Name: name.Text()}
	d.Remote, d.Dir = readFolder(b, config.DestinationDir, "../../data/out")
	if d.Name != "" && (!fs.ValidPath(d.Name) || strings.Contains("/"+d.Name, "/.") || strings.Contains(d.Name, `\`)) {
		name.Fail(`write one such as "{mrn}_{id}.pdf"`,
			"must stay within dir, with / between folders and no part that starts with a dot")
	}
	if batch := b.Get("batch").Doc("Writes one file, with all that has come since the last."); batch.Present() {
		d.Batch = batch.Block("schedule").Get("schedule").Required(`"0 2 * * *"`).Schedule()
	}
	return d
}

// Traits describes the destination.
func (d DestinationSettings) Traits() config.DestinationTraits {
	return config.DestinationTraits{
		Where: where(d.Remote, d.Dir), Folder: localFolder(d.Remote, d.Dir), Stages: true, HoldsBack: true,
		UsesMeta: len(template.Parse(d.Name).Names()) > 0, Batch: d.Batch,
	}
}
