package engine

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"filippo.io/age"

	"ebb/archive"
	"ebb/engine/config"
	"ebb/eventlog/keys"
)

// project is the settings and master keys that were read together.
type project struct {
	*config.Project
	ring keys.Ring
	// texts holds each YAML file, to tell an edit from a file that is half saved.
	texts map[string][]byte
}

func loadProject(dir string) (*project, error) {
	settings, err := config.Load(dir)
	if err != nil {
		return nil, err
	}
	p := &project{Project: settings, texts: map[string][]byte{}}
	for _, f := range settings.Files {
		p.texts[f.Path], _ = os.ReadFile(filepath.Join(settings.Dir, f.Path)) // one that just went is noticed at the next load
	}
	p.ring, err = loadRing(settings)
	return p, err
}

func loadRing(p *config.Project) (keys.Ring, error) {
	ring := keys.Ring{Current: p.Encryption.Current, Identities: map[string]*age.X25519Identity{}}
	for _, key := range p.Encryption.Keys {
		hint := "put the key back; for a new project, `ebb keygen FILE` makes one"
		fault := func(format string, args ...any) error {
			return &config.Error{
				File: "ebb.yaml", Code: "KEY_MISSING", Message: fmt.Sprintf("master key %q ", key.ID) + fmt.Sprintf(format, args...),
				Hint: hint,
			}
		}
		text, where := []byte(os.Getenv(key.Env)), "the environment variable "+key.Env
		if key.File != "" {
			var err error
			if text, err = os.ReadFile(key.File); errors.Is(err, os.ErrPermission) {
				hint = "run the command as the project's owner, or start the engine"
			}
			if err != nil {
				return ring, fault("cannot be read: %v", err)
			}
			where = relative(p, key.File)
		}
		// The parser's own errors may quote the key.
		identities, _ := age.ParseIdentities(bytes.NewReader(bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))))
		var identity *age.X25519Identity
		if len(identities) == 1 {
			identity, _ = identities[0].(*age.X25519Identity)
		}
		if identity == nil {
			return ring, fault("is not in %s, which must hold one line that starts AGE-SECRET-KEY-1", where)
		}
		ring.Identities[key.ID] = identity
	}
	return ring, nil
}

// archiveKeys returns every master key, the current one first.
func (p *project) archiveKeys() []archive.Key {
	var all []archive.Key
	for _, key := range p.Encryption.Keys {
		if all = append(all, archive.Key{ID: key.ID, Identity: p.ring.Identities[key.ID]}); key.ID == p.ring.Current {
			all[0], all[len(all)-1] = all[len(all)-1], all[0]
		}
	}
	return all
}

func relative(p *config.Project, path string) string {
	if rel, err := filepath.Rel(p.Dir, path); err == nil {
		return filepath.ToSlash(rel)
	}
	return path
}

// Validate checks a project's settings, keys and scripts. It touches no data.
func Validate(dir string) (*config.Project, error) {
	p, err := loadProject(dir)
	if err != nil {
		return nil, err
	}
	if err := p.Ready(); err != nil {
		return nil, err
	}
	hooks := slices.Clone(p.Hooks)
	for _, c := range p.Channels {
		if _, err := loadPipeline(p.Project, c); err != nil {
			return nil, err
		}
		hooks = append(hooks, c.Hooks...)
	}
	loaded, err := loadHooks(p.Project, hooks, Options{}.withDefaults().Log)
	for _, h := range loaded {
		h.close()
	}
	return p.Project, err
}

// stamp changes whenever a YAML file does. It also gives when the last did.
func stamp(dir string) (text string, changed time.Time) {
	dir, _ = filepath.Abs(dir) // a load says what is wrong
	paths := []string{filepath.Join(dir, "ebb.yaml")}
	folders, _ := os.ReadDir(filepath.Join(dir, "channels"))
	for _, folder := range folders {
		paths = append(paths, filepath.Join(dir, "channels", folder.Name(), "channel.yaml"))
	}
	var b strings.Builder
	for _, path := range paths {
		b.WriteString(filepath.Base(filepath.Dir(path)))
		if info, err := os.Stat(path); err == nil {
			fmt.Fprint(&b, info.Size(), info.ModTime().UnixNano())
			if info.ModTime().After(changed) {
				changed = info.ModTime()
			}
		}
	}
	return b.String(), changed
}

// cutShort refuses a project that would delete sooner than the one before it,
// when that may be only because an editor has not finished writing a file.
func (p *project) cutShort(before *project) error {
	sooner := p.deletesSooner(before)
	for path, text := range p.texts {
		if old := before.texts[path]; sooner && len(bytes.TrimSpace(text)) < len(bytes.TrimSpace(old)) && bytes.HasPrefix(old, text) {
			return &config.Error{
				File: path, Code: config.CodeInvalid, Message: "the file has only lost its end, as if half saved, and that would delete data sooner",
				Hint: "finish saving it; if the change is meant, add a comment line at the end, or restart",
			}
		}
	}
	return nil
}

// deletesSooner reports whether p lacks something by which the project before it kept data.
func (p *project) deletesSooner(before *project) bool {
	for _, c := range p.Channels {
		if old := before.Channel(c.Name); old != nil && (c.Retention.Shortens(old.Retention) || len(c.Refs) < len(old.Refs) ||
			old.Storage == config.StorageKeep && c.Storage != config.StorageKeep ||
			// Holds find messages by these.
			len(c.Fields) < len(old.Fields) || old.Tenant != "" && c.Tenant == "") {
			return true
		}
	}
	for i, folder := range p.Folders {
		if i < len(before.Folders) && before.Folders[i].TenantDirs && !folder.TenantDirs {
			return true
		}
	}
	return before.Archive != nil && p.Archive == nil || p.Retention.Shortens(before.Retention)
}
