package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"ebb/engine/config/paths"
	"ebb/engine/config/yamlfile"
	"ebb/eventlog/disk"
)

// document is one YAML file that is being read.
type document struct {
	*loader
	name    string   // relative to the project
	dir     string   // what its paths are relative to
	channel *Channel // nil for ebb.yaml
	sum     string
	env     []string
	// placeholders are those of its destinations.
	placeholders []placeholder
}

// open reads and parses a file, and returns its top value, which is absent after a fault.
func (l *loader) open(name string) Value {
	path := filepath.Join(l.project.Dir, name)
	d := &document{loader: l, name: filepath.ToSlash(name), dir: filepath.Dir(path)}
	top := Value{doc: d, code: CodeInvalid}
	if l.survey != nil {
		top.node, top.shape = surveyNode, l.survey.Channel
		if name == paths.ProjectFile {
			top.shape = l.survey.Project
		}
		return top
	}
	text, modified, err := yamlfile.Read(path)
	if err != nil {
		d.failRead(path, err)
		return top
	}
	if modified.After(l.project.Modified) {
		l.project.Modified = modified
	}
	sum := sha256.Sum256(text)
	d.sum = hex.EncodeToString(sum[:])
	node, problem := yamlfile.Parse(text)
	if problem != nil {
		d.failAt(problem.Line, problem.Message, problem.Hint)
		return top
	}
	top.node, top.line = node, node.Line
	return top
}

func (d *document) file() File {
	slices.Sort(d.env)
	return File{Path: d.name, SHA256: d.sum, Env: slices.Compact(d.env)}
}

func (d *document) failAt(line int, message, hint string) {
	d.fail(&Error{File: d.name, Line: line, Code: CodeInvalid, Message: message, Hint: hint})
}

func (d *document) failRead(path string, err error) {
	if !errors.Is(err, fs.ErrNotExist) {
		d.failAt(0, "the file cannot be read: "+disk.WithoutPath(err).Error(), "it must be a YAML file that this user can read")
		return
	}
	base := filepath.Base(path)
	hint := "run `ebb init` to make a project here, or name the project's folder with -C DIR"
	if base == paths.ChannelFile {
		hint = "every folder in channels/ is a channel: add the file, or move the folder out of channels/"
	}
	entries, _ := os.ReadDir(d.dir) // only to improve the hint
	for _, e := range entries {
		if e.Name() != base && nearest(e.Name(), []string{base, base + ".txt"}) != "" {
			hint = fmt.Sprintf("rename %q to %s", e.Name(), base)
		}
	}
	d.failAt(0, fmt.Sprintf("there is no %s in %q", base, d.dir), hint)
}
