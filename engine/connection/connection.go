// Package connection owns `connections`: the named clients through which Ebb reaches databases and other servers.
// Each kind is a folder below, and one line in kinds.
package connection

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"ebb/archive"
	"ebb/engine/config"
	"ebb/engine/connection/database"
	"ebb/engine/connection/filesystem"
	"ebb/engine/connection/s3"
	"ebb/engine/connection/sftp"
	"ebb/engine/connection/smtp"
)

var kinds = []kind{
	newKind("postgres", database.Read),
	newKind("mysql", database.Read),
	newKind("sqlserver", database.Read),
	newKind("sqlite", database.Read),
	newKind("sftp", sftp.Read),
	newKind("s3", s3.Read),
	newKind("smtp", smtp.Read),
}

// Settings is what a kind has read. It is plain data, which a connector keeps in its own settings.
type Settings interface {
	// Try connects and logs in. Its error says what is wrong, and holds no secret.
	Try(context.Context) error
}

type kind struct {
	key  string
	read func(name string, v config.Value) Settings
}

func newKind[S Settings](key string, read func(name string, v config.Value) S) kind {
	return kind{key, func(name string, v config.Value) Settings { return read(name, v) }}
}

// Connection is one entry under `connections`.
type Connection struct {
	Name     string
	Kind     string // its key, such as postgres
	Settings Settings
}

// Section is the project's connections, in the file's order.
var Section = config.AddSection("connections", config.InProject, read)

func read(v config.Value) (connections []Connection) {
	keys := make([]string, len(kinds))
	for i, k := range kinds {
		keys[i] = k.key
	}
	for _, entry := range v.Doc("Databases and other servers, by the name that settings use for them.").Entries() {
		if chosen := entry.Block(keys...).One(keys...); chosen.Present() {
			settings := kinds[slices.Index(keys, chosen.Key)].read(entry.Key, chosen)
			connections = append(connections, Connection{Name: entry.Key, Kind: chosen.Key, Settings: settings})
		}
	}
	return connections
}

// Named reads a setting that names a connection, whose settings must be an S. want describes those, as in
// "a database". The result is the zero S if the setting is absent or at fault.
func Named[S any](v config.Value, want string) (settings S) {
	name := v.Doc("The name of " + want + " under `connections` in ebb.yaml.").Text()
	var names []string
	for _, c := range Section.From(v) {
		found, fits := c.Settings.(S)
		switch {
		case fits && c.Name == name:
			return found
		case fits:
			names = append(names, c.Name)
		case c.Name == name:
			v.Fail("name "+want, "is %q, which is a connection to %s", name, c.Kind)
		}
	}
	v.Among(name, want+" under `connections` in ebb.yaml", names)
	return settings
}

func init() {
	config.NamedRemote = func(v config.Value) config.Remote { return Named[filesystem.Remote](v, "an SFTP server or a bucket") }
	config.NamedBucket = func(v config.Value) config.Remote {
		if bucket := Named[s3.Settings](v, "a bucket"); bucket.Name != "" {
			return bucket
		}
		return nil
	}
}

// Database reads a setting that names a SQL database.
func Database(v config.Value) database.Settings {
	return Named[database.Settings](v.Required("app"), "a database")
}

// Mail reads a setting that names a mail server.
func Mail(v config.Value) smtp.Settings {
	return Named[smtp.Settings](v.Required("mail"), "a mail server")
}

// Folder reads the keys connection and dir. Without a connection the Remote is nil, and the folder is on this machine.
func Folder(b config.Block, use config.Use, channel, example string) (filesystem.Remote, string) {
	dir := b.Get("dir").Required(example)
	remote := Named[filesystem.Remote](b.Get("connection"), "an SFTP server or a bucket")
	if remote == nil {
		return nil, dir.Place(use, channel)
	}
	return remote, dir.RemotePlace(use, channel, remote.Root())
}

// ArchiveStore returns where a project keeps its archives, or nil if it has none.
func ArchiveStore(p *config.Project) archive.Store {
	switch {
	case p.Archive == nil:
		return nil
	case p.Archive.Connection == "":
		return archive.Folder(p.Archive.Dir)
	}
	// An archive that has left the files is still in force. If its connection has left too, each use says so.
	bucket := s3.Settings{Name: p.Archive.Connection}
	for _, c := range Section.Of(p) {
		if found, ok := c.Settings.(s3.Settings); ok && c.Name == bucket.Name {
			bucket = found
		}
	}
	return bucket.Archives(p.Archive.Dir)
}

// tryArchives asks for what a purge needs in order to search a bucket.
func tryArchives(ctx context.Context, store archive.Versioned) error {
	_, err := store.List(ctx)
	if err == nil {
		_, err = store.WithOldVersions(ctx)
	}
	return err
}

// tryFolder looks for one file in an item of `folders`. A wrong name looks the same as an empty folder.
func tryFolder(ctx context.Context, f config.Folder) error {
	server, err := f.Remote.(filesystem.Remote).Open()
	if err != nil {
		return err
	}
	defer server.Close()
	found := errors.New("a file is there")
	switch err := server.Walk(ctx, f.Dir, func(filesystem.Info) error { return found }); {
	case err == nil:
		return Warning(f.Dir + " is missing or has no files; check its name")
	case !errors.Is(err, found):
		return err
	}
	return nil
}

// Trial is one finding of `ebb validate --connect`.
type Trial struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	OK   bool   `json:"ok"`
	// Error says what is wrong. Warnings do not make OK false.
	Error    string   `json:"error,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// Warning is the error of a trial that passes, though something looks wrong.
type Warning string

func (w Warning) Error() string { return string(w) }

const trialTimeout = 15 * time.Second

// Try runs one trial, within a time limit.
func Try(ctx context.Context, name, kind string, try func(context.Context) error) Trial {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	trial := Trial{Name: name, Kind: kind, OK: true}
	err := try(ctx)
	if warning, ok := errors.AsType[Warning](err); ok {
		trial.Warnings = []string{string(warning)}
	} else if err != nil {
		trial.OK = false
		trial.Error = strings.TrimPrefix(err.Error(), "connection "+name+": ")
	}
	return trial
}

// TryAll tries every connection at once, and then each source and destination whose settings can be tried.
func TryAll(ctx context.Context, p *config.Project) []Trial {
	connections := Section.Of(p)
	trials := make([]Trial, len(connections))
	var group sync.WaitGroup
	for i, c := range connections {
		group.Go(func() { trials[i] = Try(ctx, c.Name, c.Kind, c.Settings.Try) })
	}
	group.Wait()
	if slices.ContainsFunc(trials, func(t Trial) bool { return !t.OK }) {
		return trials // each user of that connection would only wait to say the same
	}
	if store, ok := ArchiveStore(p).(archive.Versioned); ok {
		try := func(ctx context.Context) error { return tryArchives(ctx, store) }
		trials = append(trials, Try(ctx, store.Locate(""), "archive", try))
	}
	for _, f := range p.RemoteFolders {
		trials = append(trials, Try(ctx, f.Name, "folder", func(ctx context.Context) error { return tryFolder(ctx, f) }))
	}
	for _, c := range p.Channels {
		if c.Source != nil {
			if settings, ok := c.Source.Settings.(Settings); ok {
				trials = append(trials, Try(ctx, c.Name, "source", settings.Try))
			}
		}
		for _, d := range c.Destinations {
			if settings, ok := d.Settings.(Settings); ok {
				trials = append(trials, Try(ctx, c.Name+"/"+d.Name, "destination", settings.Try))
			}
		}
	}
	return trials
}
