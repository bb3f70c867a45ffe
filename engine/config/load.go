package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"ebb/engine/config/paths"
	"ebb/engine/config/schema"
	"ebb/eventlog/disk"
	"ebb/retention"
)

// loader gathers a project, and what can only be checked once every file is read.
type loader struct {
	project *Project
	err     *Error // the first fault; later ones may only follow from it

	survey       *schema.Survey // nil, except while a schema is being made
	top          Block          // of ebb.yaml
	rule         writtenRule    // the project's
	storage      Value          // the project's storage.content
	channelNames map[string]bool
	ports        map[int][]port
	paths        *paths.Set
	refs         []Value
	destinations map[string][]Value // by channel
}

func newLoader(dir string) *loader {
	return &loader{
		project:      &Project{Dir: dir, DataDir: filepath.Join(dir, ".ebb", "data"), sections: map[string]any{}},
		channelNames: map[string]bool{},
		destinations: map[string][]Value{},
		ports:        map[int][]port{},
		paths:        paths.NewSet(),
	}
}

func (l *loader) fail(e *Error) {
	if l.err == nil {
		l.err = e
	}
}

func (l *loader) postpone(unset *Error) {
	if unset != nil {
		l.project.Unset = append(l.project.Unset, unset)
	}
}

// Load reads the project in dir. It changes nothing on disk. Its error is an *Error.
func Load(dir string) (*Project, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, &Error{
			File:    paths.ProjectFile,
			Code:    CodeInvalid,
			Message: err.Error(),
			Hint:    "name the project's folder with -C DIR",
		}
	}
	l := newLoader(dir)
	for _, step := range []func(){l.readProject, l.readChannels, l.checkRefs, l.checkPaths} {
		step()
		if l.err != nil {
			return nil, l.err
		}
	}
	return l.project, nil
}

func (l *loader) readProject() {
	p, top := l.project, l.open(paths.ProjectFile)
	top.misplaced("retention", "retentionInterval", "archive", "audit")
	b := top.Block(sectionKeys(InProject,
		"encryption", "storage", "defaults", "limits", "folders", "hooks", "forward", "nats", "admin", "log", "timezone",
	)...)
	l.top = b
	p.Zone = b.Get("timezone").timezone()
	p.Limits = b.Get("limits").limits()
	p.Encryption = b.Get("encryption").encryption()

	b.Get("defaults").misplaced("archive", "audit")
	defaults := b.Get("defaults").Doc("What channels inherit.").Block("retention", "retentionInterval")
	l.rule = defaults.Get("retention").rule("archive", "audit")
	p.Written = l.rule.Rule
	rule := inheritedRule{project: l.rule}
	p.Retention, p.Origins = rule.inForce(true)
	p.Archive, p.Origins.Archive = rule.part("archive").archive(), rule.part("archive").Origin()
	p.AuditPeriod, p.Origins.Audit = rule.part("audit").auditPeriod(), rule.part("audit").Origin()

	interval := defaults.Get("retentionInterval").Doc("The time between sweeps.")
	p.Interval = interval.Duration(max(time.Hour, p.Limits.MinInterval))
	if p.Interval < p.Limits.MinInterval {
		interval.Fail("write a longer interval, or lower limits.minInterval",
			"is %s, which is under the lower bound limits.minInterval (%s)",
			retention.Period(p.Interval), retention.Period(p.Limits.MinInterval))
	}
	l.storage = b.Get("storage").Block("content").Get("content")
	p.Storage, p.Origins.Storage = l.storage.storage(), l.storage.Origin()

	p.Folders, p.RemoteFolders = b.Get("folders").folders()
	p.Hooks = b.Get("hooks").hooks("")
	p.Forward = b.Get("forward").forward()
	p.NATS = b.Get("nats").nats()
	p.Admin = b.Get("admin").admin()
	p.Log = b.Get("log").log()
	b.readSections(InProject, p.sections, "")
	p.Files = append(p.Files, top.doc.file())
}

// parentKeys says where in ebb.yaml the keys belong that are most often put elsewhere.
var parentKeys = map[string]string{
	"retention":         "defaults",
	"retentionInterval": "defaults",
	"archive":           "defaults.retention",
	"audit":             "defaults.retention",
}

// misplaced refuses those keys in v, and says where they belong.
func (v Value) misplaced(keys ...string) {
	if !v.Present() || v.node.Kind != yaml.MappingNode {
		return
	}
	for _, e := range v.Entries() {
		if slices.Contains(keys, e.Key) {
			e.InRule().Fail("move it there", "is not a key here: it is set only in ebb.yaml, under %s", parentKeys[e.Key])
		}
	}
}

func (v Value) storage() Storage {
	return Storage(v.Choice(string(StorageKeep), string(StorageDropAfterDelivery), string(StorageNone)))
}

func (v Value) limits() Limits {
	b := v.Block("minRetention", "maxRetention", "minInterval", "maxMessage", "diskReserve", "backlogAge")
	least, most := b.Get("minRetention").InRule(), b.Get("maxRetention").InRule()
	limits := Limits{
		MinRetention: cmp.Or(least.Period(), retention.Day),
		MaxRetention: cmp.Or(most.Period(), retention.Forever),
		MinInterval:  b.Get("minInterval").Duration(5 * time.Minute),
		MaxMessage:   b.Get("maxMessage").Size(16<<20, 64, 1<<30, "from 64 bytes to 1GiB"),
		DiskReserve:  b.Get("diskReserve").Size(256<<20, 0, 1<<60, "at most 1048576TiB"),
		BacklogAge:   b.Get("backlogAge").Duration(15 * time.Minute),
	}
	if limits.MaxRetention < limits.MinRetention {
		most.Fail("raise it, or lower limits.minRetention",
			"is %s, which is under limits.minRetention (%s)", limits.MaxRetention, limits.MinRetention)
	}
	return limits
}

// readChannels refuses anything in channels/ that may be meant as a channel and cannot be read as one. To pass over
// it would put that channel's messages under the project's period.
func (l *loader) readChannels() {
	dir := filepath.Join(l.project.Dir, paths.ChannelsDir)
	fail := func(name, hint, format string, args ...any) {
		l.fail(&Error{
			File:    paths.ChannelsDir,
			Code:    CodeInvalid,
			Message: fmt.Sprintf("%q ", name) + fmt.Sprintf(format, args...),
			Hint:    hint,
		})
	}
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		fail(dir, "it must be a folder that this user can read", "cannot be read: %s", disk.WithoutPath(err))
	}
	for _, e := range entries {
		name := e.Name()
		switch extension := strings.ToLower(filepath.Ext(name)); {
		case name[0] == '.' && !exists(filepath.Join(dir, name, paths.ChannelFile)):
		case isFile(e, dir):
			if extension == ".yaml" || extension == ".yml" {
				fail(name, "move it to channels/NAME/channel.yaml", "is not in a channel's folder")
			}
		case !isName(name):
			fail(name, "rename the folder: "+nameHint+"; or move it out of channels/", "is not safe as a channel's name")
		case l.channelNames[strings.ToLower(name)]:
			fail(name, "rename one of the two", "differs from another channel's name only in case")
		default:
			l.channelNames[strings.ToLower(name)] = true
			if exists(filepath.Join(dir, name, "channel.yml")) {
				fail(name+"/channel.yml", "a channel's one file is "+paths.ChannelFile+": rename it, or remove it",
					"would not be read")
			}
			l.readChannel(name)
		}
		if l.err != nil {
			return
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// isFile is false for a link that leads nowhere, which may be a channel on a disk that is away.
func isFile(e fs.DirEntry, dir string) bool {
	if e.Type()&fs.ModeSymlink == 0 {
		return !e.IsDir()
	}
	info, err := os.Stat(filepath.Join(dir, e.Name()))
	return err == nil && !info.IsDir()
}

func (l *loader) checkPaths() { l.paths.Check(l.project.Dir, l.project.DataDir, l.channelNames) }

func (l *loader) checkRefs() {
	var channels []string
	for _, c := range l.project.Channels {
		channels = append(channels, c.Name)
		c.checkRoutes(l.project, l.destinations[c.Name])
	}
	for _, ref := range l.refs {
		c := l.project.Channel(ref.Among(ref.Text(), "a channel", channels))
		if c != nil && c.Key == "" {
			ref.Fail("add `key` to "+c.File.Path, "names the channel %q, which has no key to refer to", c.Name)
		}
	}
}
