// Package config owns a project's YAML files: it reads ebb.yaml and every channels/<name>/channel.yaml
// into plain, checked values. Paths are absolute, defaults are filled in and inheritance is resolved,
// so nothing downstream has to check a setting again. Other packages add their own settings with
// AddSource, AddDestination and AddSection, and read them with Value and Block.
package config

import (
	"encoding/json"
	"net"
	"slices"
	"strconv"
	"time"

	"ebb/engine/config/paths"
	"ebb/retention"
)

// Project is ebb.yaml and the channels beside it.
type Project struct {
	Dir     string         // the project folder
	DataDir string         // Dir/.ebb/data
	Zone    *time.Location // `timezone`

	Encryption  Encryption
	Storage     Storage        // what channels inherit
	Retention   retention.Rule // what channels inherit, and the rule of a removed channel
	Written     retention.Rule // defaults.retention as the file has it
	Origins     Origins
	Archive     *Archive         // nil without one
	AuditPeriod retention.Period // forever for `audit: never`
	Interval    time.Duration    // between sweeps
	Limits      Limits

	Folders       []Folder
	RemoteFolders []Folder // the items of `folders` that have a connection
	Hooks         []Hook
	Forward       []Forward
	NATS          *NATS      // nil: no port is opened
	Admin         Admin      // Admin.Listen is nil when no port is opened
	Log           *Log       // nil: the embedded log
	Channels      []*Channel // sorted by name

	// Files are the YAML files that were read, ebb.yaml first.
	Files []File
	// Unset holds an error for each secret whose environment variable is unset or empty. Such a
	// secret is "", which must never let anyone in. Commands that use no secret can go on; see Ready.
	Unset []*Error
	// Warnings are settings that load, but cannot mean what they say.
	Warnings []*Error
	// Modified is when the newest of Files was last written. A file that is cut off between two lines
	// can look whole, so a caller that is about to delete can wait for this to be a moment old.
	Modified time.Time

	certificates []certificateUse
	sections     map[string]any // by key; see Section
}

// Ready reports what Load lets pass for the sake of commands that open no connection: a secret whose
// variable is unset, a certificate that does not load, and ports that exclude each other. Its error is an *Error.
func (p *Project) Ready() error {
	if len(p.Unset) > 0 {
		return p.Unset[0]
	}
	if p.Log != nil && p.NATS != nil {
		return &Error{
			File:    paths.ProjectFile,
			Code:    CodeInvalid,
			Message: "nats cannot be used together with log: subscribers' logins are for the embedded log",
			Hint:    "remove nats, and use `forward` or a consumer on the cluster's AUDIT stream",
		}
	}
	for _, use := range p.certificates {
		if _, err := use.files.Read(); err != nil {
			fault := *use.fault
			fault.Message += ": " + err.Error()
			return &fault
		}
	}
	return nil
}

// Channel returns the channel of that name, or nil.
func (p *Project) Channel(name string) *Channel {
	for _, c := range p.Channels {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// File describes a file that was read, without its contents.
type File struct {
	Path   string   // relative to the project, with slashes
	SHA256 string   // in hex
	Env    []string // such as "admin.port=ADMIN_PORT", sorted
}

// Encryption names the master keys. Load does not read them.
type Encryption struct {
	None    bool // `encryption: none`
	Keys    []Key
	Current string // the ID of one of Keys
}

// Key says where an age identity is: in File, in the environment variable Env, or in what Command prints.
type Key struct {
	ID      string
	File    string
	Env     string
	Command []string // a program and its arguments
}

// Storage is the value of storage.content.
type Storage string

// The storage modes.
const (
	StorageKeep              Storage = "keep"
	StorageDropAfterDelivery Storage = "dropAfterDelivery"
	StorageNone              Storage = "none"
)

// Origins says where each setting in force was made: "ebb.yaml:12", or Default.
type Origins struct {
	Retention string // the nearest `retention:` key
	Content   string
	Metadata  string // for a field rule, where its `after` or `field` is
	Failed    string
	Tenants   string
	Storage   string
	Archive   string
	Audit     string
}

// Default is the origin of a setting that no file makes.
const Default = "default"

// Archive is where retention keeps a copy of what it removes, and for how long.
type Archive struct {
	Connection string `json:",omitempty"` // the name of a bucket, or "" for a folder on this machine
	Dir        string
	Keep       retention.Period
}

// Limits bound the other settings and the engine.
type Limits struct {
	MinRetention retention.Period
	MaxRetention retention.Period
	MinInterval  time.Duration
	MaxMessage   int64         // bytes
	DiskReserve  int64         // bytes; sources refuse messages when less is free
	BacklogAge   time.Duration // a pending delivery older than this raises an alarm
}

// Folder is a rule for loose files, by modification time.
type Folder struct {
	Name       string
	Remote     Remote // nil on this machine
	Dir        string // symbolic links resolved; it may not exist yet
	After      retention.Period
	TenantDirs bool
	// TenantDirsWritten tells `tenantDirs: false` from a setting that is not there.
	TenantDirsWritten bool
	Origin            string
}

// HookEvents are the events that a hook can ask for. Only the project's hooks get "audit".
var HookEvents = []string{"audit", "received", "filtered", "failed", "delivered", "content-dropped", "started", "stopped"}

// Hook is a script (Module) or the built-in webhook: exactly one is set.
type Hook struct {
	// Name is unique in the project, safe as a file name, and does not change when other hooks are
	// added or moved, so it can name a cursor. A channel's hook is "<channel>+<name>".
	Name    string
	Channel string // "" for the project's hooks
	Module  string
	Webhook *Webhook
	Options json.RawMessage // "{}" when none are given
	Events  []string        // all that the hook can get, when none are given
	Timeout time.Duration
}

// Wants reports whether the hook asked for the event.
func (h Hook) Wants(event string) bool { return slices.Contains(h.Events, event) }

// Webhook is a URL that JSON is posted to.
type Webhook struct {
	URL     string // may hold a secret: never log it
	Headers map[string]string
	Token   string // sent as "Bearer TOKEN", or for hec as "Splunk TOKEN"; "" for none
	Format  string // "json" or "hec"; always "json" for a hook
	Timeout time.Duration
	TLS     *TLS // set exactly when the URL is https
}

// Forward is a target for audit entries. Exactly one of File, Syslog and Webhook is set.
type Forward struct {
	Name    string
	File    *ForwardFile
	Syslog  *Endpoint
	Webhook *Webhook
}

// ForwardFile is a file that entries are appended to.
type ForwardFile struct {
	Path string
}

// Endpoint is an address to listen on or connect to.
type Endpoint struct {
	Host string
	Port int
	TLS  *TLS // nil for plain TCP
}

// Address is the endpoint as net.Listen and net.Dial take it.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(e.Port)) }

// NATS is the port on which subscribers read the audit log.
type NATS struct {
	Endpoint
	Subscribers []Subscriber
}

// Subscriber is a NATS login. Its name is also its durable consumer's.
type Subscriber struct {
	Name     string
	Password string
}

// Admin says who reaches the API.
type Admin struct {
	Listen *Endpoint // nil: the unix socket only
	Tokens []Token
	Groups map[string]string // operating system group to role
	OIDC   *OIDC             // nil: tokens only
}

// Token is a named API credential. Empty Channels or Tenants means all.
type Token struct {
	Name     string
	Role     string
	Token    string // "" when its variable is unset: it then matches nothing
	Channels []string
	Tenants  []string
}

// Log is a NATS cluster that keeps the streams in place of the embedded server.
type Log struct {
	URLs        []string
	Credentials string // path of a NATS credentials file, or ""
	TLS         *TLS   // nil for plain TCP
	Replicas    int
	Name        string // tells engines on one cluster apart
}
