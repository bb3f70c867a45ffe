package fault

import (
	"errors"
	"fmt"
	"slices"

	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// Codes that several packages give.
const (
	CodeNotFound       = "not-found"
	CodeContentDropped = "content-dropped"
	CodeNoChannel      = "no-channel"
	CodeHeld           = "held"
	CodeUnparsed       = "unparsed"
	CodeBadRecord      = "bad-record"
	CodeTransform      = "transform"
	CodeRejected       = "rejected"

	codeLeaseLost   = "lease-lost"
	codeUnreachable = "cluster-unreachable"
	codeClusterFull = "cluster-full"
)

// Explain gives a fault of the store the code and the hint that an operator needs.
func Explain(err error) error {
	if missing, ok := errors.AsType[*keys.MissingMasterError](err); ok {
		return Errorf(Config, "KEY_MISSING", "ebb.yaml: %v (KEY_MISSING)", missing).
			WithHint("put that key back under encryption.keys; `ebb rekey` says when it is no longer needed")
	}
	if errors.Is(err, event.ErrNewer) {
		return Errorf(Refused, "store-newer", "%v", err).
			WithHint("use the release that wrote it, or a later one; nothing was changed")
	}
	if _, ok := errors.AsType[*eventlog.DamageError](err); ok {
		return Errorf(Failed, "damaged", "%v", err).
			WithHint("run `ebb check` to see all of it, then restore a backup, or run `ebb salvage` to save what is whole")
	}
	if keys.IsLost(err) {
		return Errorf(Failed, "damaged", "%v", err).WithHint("put back the keys folder, or restore a backup")
	}
	return explainCluster(err)
}

func explainCluster(err error) error {
	if _, ok := errors.AsType[*eventlog.SettingError](err); ok {
		return Errorf(Config, "cluster-setting", "%v", err).
			WithHint("change it on the cluster; docs/cluster.md has a server config that is known to be good")
	}
	switch {
	case errors.Is(err, eventlog.ErrOtherLog):
		return Errorf(Refused, "other-log", "%v", err).
			WithHint("nothing was changed; `ebb backup` and `ebb restore` move a store from one log to another")
	case errors.Is(err, eventlog.ErrActiveElsewhere):
		return Errorf(Refused, "active-elsewhere", "%v", err).WithHint(useActiveNode)
	case errors.Is(err, eventlog.ErrFull):
		return Errorf(Unavailable, codeClusterFull, "%v", err).
			WithHint("raise the account's max_file or the servers' max_file_store")
	case errors.Is(err, eventlog.ErrLost):
		return Errorf(Unavailable, codeLeaseLost, "%v", err).WithHint(useActiveNode)
	case errors.Is(err, eventlog.ErrUnreachable):
		return Errorf(Unavailable, codeUnreachable, "%v", err).
			WithHint("check log.urls, the login and log.tls, and that most of the servers are up with JetStream on")
	}
	return err
}

const useActiveNode = "use the active node, which is the one whose /readyz answers 200"

// IsOutage reports whether an explained error means only that the cluster cannot be used now.
func IsOutage(err error) bool {
	code := From(err).Code
	return code == codeLeaseLost || code == codeUnreachable || code == codeClusterFull
}

// NoSuchChannel is the error for a channel that a caller named.
func NoSuchChannel(name string) error {
	return Errorf(NotFound, CodeNoChannel, "there is no channel %q", name).WithHint("`ebb status` lists the channels")
}

// NoSuchMessage is the error for an id that is not in the store.
func NoSuchMessage(id uint64) *Error {
	return Errorf(NotFound, CodeNotFound, "there is no message %d", id).
		WithHint(fmt.Sprintf("if it was deleted, `ebb audit --message %d` says when", id))
}

// ContentDropped is the error for a message that has only its row.
func ContentDropped(id uint64) *Error {
	return Errorf(Refused, CodeContentDropped, "the content of message %d is gone (content-dropped)", id).
		WithHint("if it was archived first, `ebb archive restore` brings it back")
}

// IsOfInput reports whether what was sent is at fault, so that sending it again will not help.
func (e *Error) IsOfInput() bool {
	return slices.Contains([]Kind{Usage, Refused, TooLarge, Unprocessable}, e.Kind)
}

// IsNoRecord reports whether a message that failed with a code is no version of a record, whatever key it has.
func IsNoRecord(code string) bool {
	return code == CodeUnparsed || code == CodeBadRecord || code == CodeRejected
}
