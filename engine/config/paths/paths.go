// Package paths checks the paths that a project's settings name against each other, and against the project's own files.
package paths

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The names of a project's own files.
const (
	ProjectFile = "ebb.yaml"
	ChannelsDir = "channels"
	ChannelFile = "channel.yaml"
)

// Use is what a path is for. It reads as a noun in a fault.
type Use string

// The uses. Each has its own rules for what it may share a place with.
const (
	NeededFile     Use = "a file that the project needs"
	ForwardFile    Use = "a forwarded audit file"
	ChannelDir     Use = "a channel's own folder"
	ArchiveDir     Use = "the archive folder"
	SourceDir      Use = "a source folder"
	DestinationDir Use = "a destination folder"
	LooseDir       Use = "a folder with its own rule"
)

// place is a path that a setting names.
type place struct {
	use     Use
	path    string
	channel string
	at      Setting
}

// Setting is where a path is written, and takes the faults that are found with it.
type Setting interface {
	Fail(hint, format string, args ...any)
	Origin() string
}

// Set is the paths that a project's settings name.
type Set struct {
	places []place
	links  links
}

// NewSet returns an empty Set.
func NewSet() *Set { return &Set{links: links{}} }

// Add notes a path for Check. channel is "" for a path in ebb.yaml.
func (s *Set) Add(use Use, path, channel string, at Setting) {
	s.places = append(s.places, place{use, path, channel, at})
}

// Resolve follows the symbolic links in a path that may not exist yet.
func (s *Set) Resolve(path string) string { return s.links.resolve(path) }

// layout is the places that every project has, in canonical form.
type layout struct {
	project, home, state, data, channels string
	channelNames                         map[string]bool // in lower case
}

// Check refuses paths through which Ebb would consume, overwrite or delete what it needs.
// channelNames are in lower case.
func (s *Set) Check(projectDir, dataDir string, channelNames map[string]bool) {
	own := layout{
		project:  s.links.canonical(projectDir),
		state:    s.links.canonical(filepath.Dir(dataDir)),
		data:     s.links.canonical(dataDir),
		channels: s.links.canonical(filepath.Join(projectDir, ChannelsDir)),

		channelNames: channelNames,
	}
	if home, err := os.UserHomeDir(); err == nil && filepath.IsAbs(home) {
		own.home = s.links.canonical(filepath.Clean(home))
	}
	// A source takes the files directly in its folder, so files are listed under their folder too.
	byPath := map[string][]*place{}
	for i := range s.places {
		pl := &s.places[i]
		pl.path = s.links.canonical(pl.path)
		byPath[pl.path] = append(byPath[pl.path], pl)
		if pl.use == NeededFile || pl.use == ForwardFile {
			byPath[filepath.Dir(pl.path)] = append(byPath[filepath.Dir(pl.path)], pl)
		}
	}
	for i := range s.places {
		switch pl := &s.places[i]; pl.use {
		case NeededFile, ChannelDir:
		case LooseDir:
			s.checkLoose(pl, own)
		default:
			s.checkWritten(pl, own)
			checkShared(pl, byPath[pl.path])
		}
	}
}

func (s *Set) checkWritten(pl *place, own layout) {
	const hint = "give it a place of its own"
	if within(pl.path, own.data) {
		pl.at.Fail(hint, "is inside the data folder, which only the engine's store may use")
	}
	if within(pl.path, own.channels) {
		// Made on first use, such a folder would stop the project from loading ever after.
		name, _, _ := strings.Cut(strings.TrimPrefix(pl.path[len(own.channels):], "/"), "/")
		if !own.channelNames[strings.ToLower(name)] {
			pl.at.Fail(hint+"; from a channel.yaml, the project is ../..", "is in channels/, where every folder is a channel")
		}
	}
	switch {
	case pl.use == SourceDir && slices.Contains([]string{own.project, own.state, own.home, "/"}, pl.path):
		pl.at.Fail(hint, "is the project, home or root folder, and a source removes the files it reads")
	case pl.use == SourceDir && s.inArchive(pl.path):
		pl.at.Fail(hint, "is in the archive folder, and a source removes the files it reads")
	case pl.use == ForwardFile && (filepath.Base(pl.path) == ProjectFile || filepath.Base(pl.path) == ChannelFile):
		pl.at.Fail(hint, "is a configuration file")
	}
}

func checkShared(pl *place, sharing []*place) {
	if pl.use != SourceDir && pl.use != ForwardFile {
		return
	}
	for _, other := range sharing {
		switch {
		case other == pl:
		case pl.use == SourceDir && other.use == DestinationDir:
			// Another channel's destination is how channels are chained.
			if other.channel == pl.channel {
				other.at.Fail("deliver to another folder",
					"is the channel's own source folder, so each message would come round again without end")
			}
		case other.path == pl.path:
			pl.at.Fail("give each a place of its own", "is also %s (%s)", other.use, other.at.Origin())
		default:
			pl.at.Fail("give the source a folder of its own, since it removes the files it reads",
				"holds %s (%s)", other.use, other.at.Origin())
		}
	}
}

func (s *Set) checkLoose(pl *place, own layout) {
	const hint = "name a folder that holds only files that may be deleted"
	overlaps := func(path string) bool { return within(path, pl.path) || within(pl.path, path) }
	switch {
	case pl.path == "/":
		pl.at.Fail(hint, "is the root folder")
	case within(own.project, pl.path):
		pl.at.Fail(hint, "is or contains the project")
	case own.home != "" && within(own.home, pl.path):
		pl.at.Fail(hint, "is or contains the home folder")
	case overlaps(own.data) || within(own.state, pl.path):
		pl.at.Fail(hint, "overlaps the data folder")
	case overlaps(own.channels):
		pl.at.Fail(hint, "overlaps the channels folder")
	}
	for i := range s.places {
		other := &s.places[i]
		// A rule on a destination's folder is how delivered files are expired.
		if other != pl && other.use != DestinationDir && overlaps(other.path) && !isSourceSubfolder(pl, other) {
			pl.at.Fail(hint, "overlaps %s (%s)", other.use, other.at.Origin())
		}
	}
}

// isSourceSubfolder reports whether a folder is the processed/ or refused/ of a source, whose period a rule may set.
func isSourceSubfolder(folder, source *place) bool {
	name := filepath.Base(folder.path)
	return source.use == SourceDir && filepath.Dir(folder.path) == source.path && (name == "processed" || name == "refused")
}

// inArchive reports whether a canonical path is in the archive folder.
func (s *Set) inArchive(path string) bool {
	return slices.ContainsFunc(s.places, func(pl place) bool { return pl.use == ArchiveDir && within(path, pl.path) })
}
