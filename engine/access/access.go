package access

import (
	"io"
	"slices"
)

// None is the request of an operation that takes nothing.
type None struct{}

// A Stream writes an answer of any length. The handler calls it exactly once.
// Its error reaches the client even after the first byte.
type Stream func(w io.Writer) error

// A ProgressFunc is told how far long work has come. A total of 0 is unknown.
type ProgressFunc func(label string, done, total int64)

// A Role says which operations a caller may use.
type Role string

// The roles. Admin may do everything.
const (
	Viewer   Role = "viewer"
	Writer   Role = "writer"
	Operator Role = "operator"
	Auditor  Role = "auditor"
	Legal    Role = "legal"
	Admin    Role = "admin"
)

// RoleNames lists the roles that a token or group can have.
func RoleNames() []string {
	return []string{string(Viewer), string(Writer), string(Operator), string(Auditor), string(Legal), string(Admin)}
}

// A Caller is who asks, as the token or the operating system says.
type Caller struct {
	Actor    string   `json:"actor"`
	Role     Role     `json:"role"`
	Channels []string `json:"channels"` // empty means all
	Tenants  []string `json:"tenants"`  // empty means all
	// Local is set on the unix socket and in process, where a path on this machine means something to the caller.
	Local bool `json:"local"`
	// Progress is never nil in a Service method. It is cheap and safe for concurrent use.
	Progress ProgressFunc `json:"-"`
}

// Narrowed reports whether the caller is kept to some channels or tenants.
func (c Caller) Narrowed() bool { return len(c.Channels) > 0 || len(c.Tenants) > 0 }

// SeesChannel reports whether the channel is open to the caller.
func (c Caller) SeesChannel(channel string) bool {
	return len(c.Channels) == 0 || slices.Contains(c.Channels, channel)
}

// Sees reports whether a message is open to the caller. One with no tenant is
// closed to a caller who is kept to some tenants.
func (c Caller) Sees(channel, tenant string) bool {
	seesTenant := len(c.Tenants) == 0 || (tenant != "" && slices.Contains(c.Tenants, tenant))
	return seesTenant && c.SeesChannel(channel)
}

// A Denial stands for one or more requests that got 401 or 403.
type Denial struct {
	Actor     string // a token's name, an OS user, or "unknown"
	Code      string // CodeUnauthorized or CodeForbidden
	Operation string // its operationId, or "various"
	Peer      string // an IP address, "socket" or "various"
	Count     int
}
