// Package backend owns what the log asks of the place that keeps its records,
// and the names and errors that the two back ends share.
package backend

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"ebb/eventlog/keys"
)

// The two streams and their subjects. An audit entry's subject is AuditPrefix and then its action.
const (
	Events = "EVENTS"
	Audit  = "AUDIT"

	EventSubject  = "ebb.events"
	AuditPrefix   = "ebb.audit."
	AuditSubjects = AuditPrefix + ">"
)

// PartSize is the most of a commit that one record holds.
const PartSize = 4 << 20

// Backend keeps the two streams and the key files.
type Backend interface {
	Streams
	Node
	// Keys returns the key files.
	Keys() *keys.Store
	// Fault returns what is wrong with the store apart from its records, or nil.
	Fault() error
	// Follow drives f until this node is the active one.
	Follow(ctx context.Context, f Follower) error
	// Begin is called before the first commit.
	Begin() error
	// Recover follows ErrUnknownOutcome. If it returns nil, that record of EVENTS has not landed and never will.
	Recover() error
	// Close ends the use of the store. With clean, Begin was called and the outcome of every commit is known.
	Close(clean bool) error
}

// AppendFunc stores data durably as record seq, which must follow the last. An
// error means that it did not land, unless it is ErrUnknownOutcome.
type AppendFunc func(stream, subject string, seq uint64, data []byte) error

// RecordFunc is given a record, whose data is valid during the call.
type RecordFunc func(seq uint64, data []byte) error

// Streams reads and writes records.
type Streams interface {
	// Append is an AppendFunc.
	Append(stream, subject string, seq uint64, data []byte) error
	// Scan reads whole records in order, from a record or the first that is left after it.
	Scan(stream string, from uint64, each RecordFunc) error
	// ScanTolerant reads every whole record, and goes on past the damage that it reports.
	ScanTolerant(stream string, report func(error), each RecordFunc) error
	// ReadAt fills dst from an offset in a record of EVENTS.
	ReadAt(seq uint64, dst []byte, offset int) error
	// First and Last return the oldest and the newest record's number, or 0.
	First(stream string) (uint64, error)
	Last(stream string) (uint64, error)
	// Size returns the bytes that EVENTS takes.
	Size() (int64, error)
	// NextCut returns the first record of EVENTS after seq at which Purge frees space, or 0.
	NextCut(seq uint64) (uint64, error)
	// Purge removes the records before one.
	Purge(stream string, before uint64) error
	// Acknowledged returns how far a subscriber has acknowledged AUDIT, or 0.
	Acknowledged(name string) (uint64, error)
}

// Node is this process's standing among those that share a log. The embedded log has one node, which always leads.
type Node interface {
	// Vacant is for a command, which must neither stand by nor displace a node
	// that is at work. It returns nil if the lease is free or has run out, and
	// otherwise ErrActiveElsewhere; and Follow then gives up in the same way.
	Vacant(ctx context.Context) error
	// Standby reports whether this node has yet to become the active one.
	Standby() bool
	// Unclean reports whether the last active node did not close the log. It is known once Follow has returned.
	Unclean() bool
	// Lost is closed when this node stops being the active one. The log can
	// then only be closed, and opened again as a standby.
	Lost() <-chan struct{}
	// Leading renews the lease, and returns nil if no other node can become the
	// active one within two seconds. Call it just before destroying something
	// that is outside the log. Otherwise it returns ErrStandby or ErrLost.
	Leading(ctx context.Context) error
	// StillLeading is Leading for what is done too often to ask the cluster each
	// time: it asks only if the last renewal is old, as it is after a freeze.
	StillLeading(ctx context.Context) error
	// Disconnect makes whatever waits for the cluster fail at once. It is for a node that has lost the lease.
	Disconnect()
	// ArchiveMark returns the name of the file that marks the archive folder
	// which the nodes share, or "" if none is recorded.
	ArchiveMark(ctx context.Context) (string, error)
	// SetArchiveMark records that name. It can be done once, on a cluster.
	SetArchiveMark(ctx context.Context, name string) error
	// ErasurePending reports whether some server may still hold what opens keys
	// that were destroyed. The active node keeps trying until none does.
	ErasurePending() bool
	// Admit reports whether a message of that size leaves the reserve of a cluster's storage untouched, and counts it.
	Admit(size int) bool
	// Full reports whether Admit is refusing messages.
	Full() bool
	// NearLimit reports whether the log is Full or soon could be, so that compaction must spare the room.
	NearLimit() bool
	// Serve opens a port for subscribers, gives each its consumer and deletes
	// the consumers of any others. A second call takes the place of the first.
	Serve(Subscribers) error
}

// Follower is the log of a standby.
type Follower interface {
	// CatchUp applies the commits that have landed, and returns the last record of the last.
	CatchUp(ctx context.Context) (uint64, error)
	// Fence writes an empty commit, unlike any other, after the last record that was read. It returns its record.
	Fence(write AppendFunc) (uint64, error)
}

// Subscribers says who may read AUDIT over NATS, and where.
type Subscribers struct {
	Host string
	Port int
	// TLS is nil for plain TCP.
	TLS    *tls.Config
	Logins []Login
	// Refused, if set, is told the address of each wrong login. It may commit.
	Refused func(peer string)
}

// Login is one subscriber. Its durable consumer has its name.
type Login struct{ Name, Password string }

// AckFloor returns how far a consumer has acknowledged every record, or 0 if there is no such consumer.
func AckFloor(ctx context.Context, js jetstream.JetStream, stream, name string) (uint64, error) {
	consumer, err := js.Consumer(ctx, stream, name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return consumer.CachedInfo().AckFloor.Stream, nil
}

var (
	// ErrStop ends a scan early.
	ErrStop = errors.New("stop")
	// ErrCompacted means that the log no longer holds the position asked for.
	ErrCompacted = errors.New("the log no longer reaches back that far")
	// ErrUnknownOutcome means that a write failed and the log could not be read
	// to settle whether it landed. Nothing more is written until it can.
	ErrUnknownOutcome = errors.New("a write failed and the log cannot be read to settle it")
	// ErrLocked means that another process has the data folder.
	ErrLocked = errors.New("another ebb process is using the data folder")
	// ErrNotEmpty means that a restore would overwrite something.
	ErrNotEmpty = errors.New("the data folder is not empty")
)

// DamageError names something in the data folder that is not as it was written.
type DamageError struct {
	Path  string
	Cause string
}

func (e *DamageError) Error() string { return e.Path + " is damaged: " + e.Cause }

// Damaged returns a DamageError.
func Damaged(path, format string, args ...any) error {
	return &DamageError{Path: path, Cause: fmt.Sprintf(format, args...)}
}

// DamagedLog returns a DamageError that names no file.
func DamagedLog(format string, args ...any) error { return Damaged("the log", format, args...) }

// IgnoreStop returns the error of a scan, or nil if ErrStop ended it.
func IgnoreStop(err error) error {
	if errors.Is(err, ErrStop) {
		return nil
	}
	return err
}
