package pipeline

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ebb/engine/fault"
	"ebb/engine/format"
	"ebb/engine/script"
	"ebb/eventlog/event"
)

// Beside an input NAME.ext lie:
//
//	NAME.expected.ext              what every destination gets, unless it has a file of its own
//	NAME.DESTINATION.expected.ext  what one destination gets, in its format
//	NAME.expected.rejected         the reasons given to ctx.reject
//	NAME.expected.reply            what was given to ctx.reply
//	NAME.lookups.json              the answers of lookups that leave the process
const lookupsSuffix = ".lookups.json"

func isInput(name string) bool {
	parts := strings.Split(name, ".")
	besideInput := slices.Contains(parts[1:], "expected") || strings.HasSuffix(name, lookupsSuffix)
	return parts[0] != "" && !besideInput && !strings.HasSuffix(name, ".md")
}

// fixture is one input, and what the channel made of it.
type fixture struct {
	*Trial
	// stem is the input's path without its extension.
	stem, extension string
	result          *Fixture

	outputs           map[string][][]byte
	rejected, replies []byte
	lookups           []event.Lookup
}

func newFixture(t *Trial, path string) *fixture {
	f := &fixture{Trial: t, extension: filepath.Ext(path), outputs: map[string][][]byte{}}
	f.stem = strings.TrimSuffix(path, f.extension)
	f.result = &Fixture{Channel: t.schema.Settings.Name, Name: filepath.Base(f.stem), Status: "passed"}
	return f
}

func (f *fixture) check(ctx context.Context, update bool) error {
	if err := f.run(ctx, update); err != nil {
		return err
	}
	err := f.compare()
	switch {
	case update && (err != nil || f.result.Status != "passed"):
		f.result.Status, f.result.Diff = "updated", ""
		return errors.Join(f.writeLookups(), f.writeExpected())
	case update:
		return f.writeLookups()
	}
	return err
}

func (f *fixture) run(ctx context.Context, online bool) error {
	file, err := os.ReadFile(f.stem + f.extension)
	if err != nil {
		return err
	}
	inputs, err := split(file, f.schema.Format)
	if err != nil {
		return err
	}
	recorded, err := f.readLookups()
	if err != nil {
		return err
	}
	console := func(line string) { f.result.Console = append(f.result.Console, line) }
	for i, body := range inputs {
		call := Call{
			Body: body, ID: uint64(i + 1), Received: fixtureTime, Recorded: recorded, Offline: !online,
			Console: console,
		}
		g, err := f.Run(ctx, call, event.Fields{Source: filepath.Base(f.stem + f.extension)})
		if err != nil {
			return errors.New(FailureOf(err).Text)
		}
		if err := f.take(&g); err != nil {
			return err
		}
		if f.pipeline.transform == nil && len(f.pipeline.branches) == 0 {
			f.outputs[""] = append(f.outputs[""], body)
		}
	}
	return nil
}

// take adds what became of one message. A rejection can be expected, and any other failure is an error.
func (f *fixture) take(g *Generation) error {
	var failures []error
	note := func(prefix, code, text string) {
		switch {
		case code == fault.CodeRejected:
			f.rejected = append(f.rejected, prefix+text+"\n"...)
		case code == "lookup-not-recorded":
			failures = append(failures,
				errors.New(text+"; `ebb test --update` asks for it, or write it in "+f.result.Name+lookupsSuffix))
		case code != "":
			failures = append(failures, errors.New(text))
		}
	}
	note("", g.Failure.Code, g.Failure.Text)
	for i, text := range g.Errors {
		note(g.Deliveries[i].Destination+": ", g.Deliveries[i].Code, text)
	}
	for destination, outputs := range f.Routing(g) {
		f.outputs[destination] = append(f.outputs[destination], outputs...)
	}
	if g.Reply != nil {
		f.replies = append(f.replies, f.Lines("", [][]byte{g.Reply})...)
	}
	for _, asked := range g.Lookups {
		_, known := find(f.lookups, script.Lookup{Name: asked.Name, Args: asked.Args, All: asked.All})
		if !known && !f.pipeline.isLocal(asked.Name) {
			f.lookups = append(f.lookups, asked)
		}
	}
	return errors.Join(failures...)
}

// destinations is [""] on a channel that has none.
func (f *fixture) destinations() []string {
	if len(f.pipeline.branches) == 0 {
		return []string{""}
	}
	var names []string
	for _, b := range f.pipeline.branches {
		names = append(names, b.name)
	}
	return names
}

func (f *fixture) sharedPath() string { return f.stem + ".expected" + f.extension }

func (f *fixture) ownPath(destination string) string {
	return f.stem + "." + destination + ".expected" + f.formatFor(destination).Extension
}

func (f *fixture) notes() map[string][]byte {
	return map[string][]byte{".expected.rejected": f.rejected, ".expected.reply": f.replies}
}

func (f *fixture) compare() error {
	differs := func(what, want, got string) {
		if want != got {
			f.result.Status = "failed"
			f.result.Diff += Diff("expected"+what, "actual"+what, want, got)
		}
	}
	for _, destination := range f.destinations() {
		expected, err := os.ReadFile(f.ownPath(destination))
		if errors.Is(err, os.ErrNotExist) {
			expected, err = os.ReadFile(f.sharedPath())
		}
		if errors.Is(err, os.ErrNotExist) {
			return errors.New("there is no " + filepath.Base(f.sharedPath()) + "; `ebb test --update` writes it")
		} else if err != nil {
			return err
		}
		actual := f.formatFor(destination).Fixture(f.outputs[destination])
		differs(strings.TrimSuffix(" for "+destination, " for "), f.comparable(destination, expected),
			f.comparable(destination, actual))
	}
	notes := f.notes()
	for _, suffix := range slices.Sorted(maps.Keys(notes)) {
		want, err := os.ReadFile(f.stem + suffix)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		differs(" "+filepath.Ext(suffix)[1:], plainLines(want), plainLines(notes[suffix]))
	}
	return nil
}

// comparable is a file of outputs in the form in which they are compared.
func (f *fixture) comparable(destination string, file []byte) string {
	bodies, err := split(file, f.formatFor(destination))
	if err != nil {
		return plainLines(file) // as several XML documents are, one after another
	}
	return f.Lines(destination, bodies)
}

// plainLines is a text without what editors add.
func plainLines(text []byte) string {
	trimmed := strings.TrimSpace(strings.TrimPrefix(string(text), format.BOM))
	return strings.TrimPrefix(strings.ReplaceAll(trimmed, "\r\n", "\n")+"\n", "\n")
}

// writeExpected writes one file if every destination gets the same, and else one for each.
func (f *fixture) writeExpected() (err error) {
	names := f.destinations()
	alike := !slices.ContainsFunc(names, func(name string) bool {
		sameOutputs := slices.EqualFunc(f.outputs[name], f.outputs[names[0]], bytes.Equal)
		return !sameOutputs || f.formatFor(name).Name != f.schema.Format.Name
	})
	err = writeOrRemove(f.sharedPath(), f.formatFor(names[0]).Fixture(f.outputs[names[0]]), alike)
	for _, name := range names {
		err = errors.Join(err, writeOrRemove(f.ownPath(name), f.formatFor(name).Fixture(f.outputs[name]), !alike))
	}
	for suffix, text := range f.notes() {
		err = errors.Join(err, writeOrRemove(f.stem+suffix, text, text != nil))
	}
	return err
}

func (f *fixture) readLookups() (recorded []event.Lookup, err error) {
	text, err := os.ReadFile(f.stem + lookupsSuffix)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		err = json.Unmarshal(bytes.TrimPrefix(text, []byte(format.BOM)), &recorded)
	}
	if err != nil {
		return nil, fmt.Errorf("%s%s: %w", f.result.Name, lookupsSuffix, err)
	}
	return recorded, nil
}

func (f *fixture) writeLookups() error {
	text, err := json.MarshalIndent(f.lookups, "", "  ")
	return errors.Join(err, writeOrRemove(f.stem+lookupsSuffix, append(text, '\n'), f.lookups != nil))
}

func writeOrRemove(path string, content []byte, wanted bool) error {
	if wanted {
		return os.WriteFile(path, content, 0o644)
	}
	return os.RemoveAll(path)
}

func split(file []byte, f *format.Format) (bodies [][]byte, err error) {
	for body, err := range f.Split(bytes.NewReader(file), 0, nil) {
		if err != nil {
			return nil, err
		}
		bodies = append(bodies, body)
	}
	return bodies, nil
}
