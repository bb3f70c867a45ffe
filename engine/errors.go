package engine

import (
	"errors"
	"fmt"

	"ebb/engine/admin"
	"ebb/engine/config"
	"ebb/engine/script"
	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// Codes that several actions give.
const (
	codeNotFound       = "not-found"
	codeContentDropped = "content-dropped"
	codeNoChannel      = "no-channel"
	codeHeld           = "held"
)

// explain gives a fault of the store the code and the hint that an operator needs.
func explain(err error) error {
	if missing, ok := errors.AsType[*keys.MissingMasterError](err); ok {
		return &config.Error{
			File: "ebb.yaml", Code: "KEY_MISSING", Message: missing.Error(),
			Hint: "put that key back under encryption.keys; `ebb rekey` says when it is no longer needed",
		}
	}
	if errors.Is(err, event.ErrNewer) {
		return admin.Errorf(admin.Refused, "store-newer", "%v", err).WithHint("use the release that wrote it, or a later one; nothing was changed")
	}
	if _, ok := errors.AsType[*eventlog.DamageError](err); ok {
		return admin.Errorf(admin.Failed, "damaged", "%v", err).
			WithHint("run `ebb check` to see all of it, then restore a backup, or run `ebb salvage` to save what is whole")
	}
	if keys.IsLost(err) {
		return admin.Errorf(admin.Failed, "damaged", "%v", err).WithHint("put back the keys folder, or restore a backup")
	}
	return explainCluster(err)
}

// Codes of what can go wrong with a cluster.
const (
	codeLeaseLost   = "lease-lost"
	codeUnreachable = "cluster-unreachable"
)

func explainCluster(err error) error {
	if _, ok := errors.AsType[*eventlog.SettingError](err); ok {
		return admin.Errorf(admin.Config, "cluster-setting", "%v", err).WithHint("change it on the cluster; docs/cluster.md has a server config that is known to be good")
	}
	switch {
	case errors.Is(err, eventlog.ErrOtherLog):
		return admin.Errorf(admin.Refused, "other-log", "%v", err).WithHint("nothing was changed; `ebb backup` and `ebb restore` move a store from one log to another")
	case errors.Is(err, eventlog.ErrActiveElsewhere):
		return admin.Errorf(admin.Refused, "active-elsewhere", "%v", err).WithHint(useActiveNode)
	case errors.Is(err, eventlog.ErrLost):
		return admin.Errorf(admin.Unavailable, codeLeaseLost, "%v", err).WithHint(useActiveNode)
	case errors.Is(err, eventlog.ErrUnreachable):
		return admin.Errorf(admin.Unavailable, codeUnreachable, "%v", err).
			WithHint("check log.urls, the login and log.tls, and that most of the servers are up with JetStream on")
	}
	return err
}

const useActiveNode = "use the active node, which is the one whose /readyz answers 200"

// scriptError makes a script that does not load a fault in the project's files.
// No message is involved yet, so its full text is safe.
func scriptError(p *config.Project, path string, err error) error {
	fault := &config.Error{File: relative(p, path), Code: config.CodeInvalid, Message: err.Error()}
	if e, ok := errors.AsType[*script.Error](err); ok {
		fault.Message = e.Full()
	}
	return fault
}

func noSuchChannel(name string) error {
	return admin.Errorf(admin.NotFound, codeNoChannel, "there is no channel %q", name).WithHint("`ebb status` lists the channels")
}

func noSuchMessage(id uint64) *admin.Error {
	return admin.Errorf(admin.NotFound, codeNotFound, "there is no message %d", id).
		WithHint(fmt.Sprintf("if it was deleted, `ebb audit --message %d` says when", id))
}

// errEnough ends a walk early, and is no failure.
var errEnough = errors.New("enough")

// unless returns err, or nil if it is the one expected.
func unless(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
