package sweep

import (
	"ebb/engine/access"
	"ebb/engine/fault"
	"ebb/engine/project"
	"ebb/engine/search"
)

// RetentionRequest runs a sweep, or says what one would do.
type RetentionRequest struct {
	DryRun  bool          `json:"dryRun,omitempty" doc:"Change nothing. The roles auditor and legal may ask for this."`
	At      search.Future `json:"at,omitzero" doc:"The time a dry run pretends it is."`
	Accept  bool          `json:"accept,omitempty" doc:"First adopt the changes of rules that wait for consent."`
	Channel string        `json:"channel,omitempty" doc:"Accept only those of this channel, table or folder."`
}

func (r RetentionRequest) Check() error {
	if !r.At.IsZero() && !r.DryRun {
		return fault.BadRequest("only a dry run can pretend it is another time").WithHint("add --dry-run, or leave out --at")
	}
	if r.Channel != "" && !r.Accept {
		return fault.BadRequest("a sweep takes every channel; only an acceptance can be of one").
			WithHint("add --accept, or leave out --channel")
	}
	return nil
}

func (r RetentionRequest) consent() project.Consent {
	return project.Consent{All: r.Accept && r.Channel == "", Name: r.Channel}
}

func (r RetentionRequest) Roles() []access.Role {
	if r.DryRun {
		return nil
	}
	return []access.Role{access.Admin}
}
