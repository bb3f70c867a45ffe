package place

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"ebb/archive"
	"ebb/engine/auditlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/disk"
	"ebb/eventlog/event"
	"ebb/projections"
)

// KindBucket is the kind of a folder that is reached over a connection.
const KindBucket = "bucket"

// Exporter is a Place that can copy out what a selector picks.
type Exporter interface {
	// CopyOut is called in place of Remove. What it cannot read goes in its answer; an error ends the export.
	CopyOut(context.Context, *Export) error
}

// Export is one run of a selector that copies, and changes nothing. It finds what the preview of a purge does.
type Export struct {
	*Purge
	// Create starts the next file of the export, and ends the one before.
	Create  func(name string) (io.Writer, error)
	Auditor *auditlog.Auditor

	// subjects has the audit tags of whom the export is about, and whether NewTags has returned each.
	subjects map[string]bool

	name  string
	file  io.Writer
	found map[*audit.Place]int
}

// ExportedPlace is one place's part of an export.
type ExportedPlace struct {
	Name       string   `json:"name"`
	Kind       string   `json:"kind"`
	Found      int      `json:"found"`
	Unsearched int      `json:"unsearched"`
	Untied     int      `json:"untied,omitempty"`
	Notes      []string `json:"notes,omitempty"`
}

// Found counts one message, row or file of a place.
func (x *Export) Found(name, kind string) {
	if x.found == nil {
		x.found = map[*audit.Place]int{}
	}
	x.found[x.Answer(name, kind)]++
}

// Exported returns each place's part.
func (x *Export) Exported() (places []ExportedPlace) {
	for _, a := range x.answers {
		places = append(places, ExportedPlace{a.Name, a.Kind, x.found[a], a.Unsearched, a.Untied, a.Notes})
	}
	return places
}

// IDs returns the messages that were found.
func (x *Export) IDs() audit.Ranges {
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(x.verdicts)), func(id uint64) bool { return id >= event.FirstRowID })
	return audit.RangesOf(ids...)
}

// NoteSubject notes whom a message or row in the export is about.
func (x *Export) NoteSubject(channel, tenant string, fields event.Fields) {
	x.noteTags(x.Auditor.Tags(tenant, nil))
	for _, f := range fields.Values {
		x.noteTags(x.Auditor.FieldTags(channel, f.Name, f.Values))
	}
}

func (x *Export) noteTags(tags []string) {
	if x.subjects == nil {
		x.subjects = map[string]bool{}
	}
	for _, tag := range tags {
		if _, known := x.subjects[tag]; !known {
			x.subjects[tag] = false
		}
	}
}

// NoteFound is NoteSubject for each message that was found in the store or in an archive.
func (x *Export) NoteFound(ctx context.Context) error {
	for _, id := range slices.Sorted(maps.Keys(x.verdicts)) {
		row, err := x.store.Row(id)
		if err == nil && row != nil {
			var tags []string
			tags, err = x.Auditor.SubjectTags(row)
			x.noteTags(tags)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		for _, c := range x.verdicts[id].copies {
			for _, r := range []copyReading{c.today, c.then} {
				fields, err := event.Unmarshal[event.Fields](r.fields)
				if err != nil {
					return err
				}
				x.NoteSubject(c.channel, r.tenant, fields)
			}
		}
	}
	return nil
}

// NewTags returns the audit tags that were noted since it was last called, and never before.
func (x *Export) NewTags() (tags []string) {
	for tag, returned := range x.subjects {
		if !returned {
			tags = append(tags, tag)
			x.subjects[tag] = true
		}
	}
	return tags
}

// AddLine adds JSON to a file of lines. Each such file is written in one go.
func (x *Export) AddLine(name string, line []byte) (err error) {
	if name != x.name {
		if x.file, err = x.Create(name); err != nil {
			return err
		}
		x.name = name
	}
	_, err = x.file.Write(append(line, '\n'))
	return err
}

// AddFile adds a file below a folder. A name that could lead out of that when it is unpacked is escaped.
func (x *Export) AddFile(folder, name string, content io.Reader) error {
	if !fs.ValidPath(name) || strings.Contains(name, `\`) {
		name = "%" + url.PathEscape(name)
	}
	file, err := x.Create(folder + "/" + name)
	if err == nil {
		_, err = io.Copy(file, content)
	}
	return err
}

// readable is content that is written as text where it is that.
type readable []byte

func (r readable) MarshalJSON() ([]byte, error) {
	if utf8.Valid(r) {
		return plainJSON(string(r))
	}
	return json.Marshal(map[string][]byte{"base64": r})
}

func plainJSON[T string | exportedMessage](value T) ([]byte, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return []byte(strings.TrimSuffix(text.String(), "\n")), err
}

// exportedMessage is a line of an archive, with its content readable.
type exportedMessage struct {
	*archive.Row
	Outputs    []readable         `json:"outputs,omitempty"`
	Deliveries []exportedDelivery `json:"deliveries,omitempty"`
	Body       readable           `json:"body"`
}

type exportedDelivery struct {
	archive.Delivery
	Body readable `json:"body"`
}

// AddMessage adds a message of some place to a file of lines.
func (x *Export) AddMessage(file, place, kind string, row *archive.Row) error {
	m := exportedMessage{Row: row, Body: row.Body}
	for _, output := range row.Outputs {
		m.Outputs = append(m.Outputs, output)
	}
	for _, d := range row.Deliveries {
		m.Deliveries = append(m.Deliveries, exportedDelivery{d, d.Body})
	}
	line, err := plainJSON(m)
	if err != nil {
		x.CannotSearch(place, kind, 1, "a message could not be written as JSON") // the encoder's error can quote it
		return nil
	}
	x.Found(place, kind)
	return x.AddLine(file, line)
}

// CopyOut implements Exporter.
func (m *Messages) CopyOut(ctx context.Context, x *Export) error {
	for id := range x.IDs().All() {
		row, err := m.Store.Row(id)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if row == nil {
			continue
		}
		whole, err := m.Store.Whole(row)
		switch {
		case err == nil:
			err = x.AddMessage("store.ndjson", KindStore, KindStore, &whole)
		case errors.Is(err, projections.ErrGone): // it was deleted meanwhile
			err = nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// CopyOut implements Exporter.
func (a *Archives) CopyOut(ctx context.Context, x *Export) error {
	matches := func(id uint64) bool { return x.verdicts[id] != nil }
	for _, file := range x.archives {
		if file.err != nil || len(x.matching(file)) == 0 {
			continue
		}
		for row, err := range file.SomeRows(ctx, a.Settings.Current().ArchiveKeys(), archive.Whole, matches) {
			if err == nil {
				err = x.AddMessage("archives.ndjson", KindArchives, KindArchives, &row)
			}
			if err != nil {
				return ArchiveFault(file.auditName, disk.WithoutPath(err))
			}
		}
	}
	return nil
}
