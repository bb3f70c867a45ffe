package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ebb/eventlog/audit"
)

// AuditRequest lists audit entries. All that is set must match.
type AuditRequest struct {
	Action  audit.Action `json:"action,omitempty"`
	Actor   string       `json:"actor,omitempty"`
	Channel string       `json:"channel,omitempty"`
	Message uint64       `json:"message,omitempty" doc:"Also finds the batch that deleted it."`
	Where   Where        `json:"where,omitempty"`
	Since   Time         `json:"since,omitzero"`
	Until   Time         `json:"until,omitzero"`
	Page
}

func (r *AuditRequest) check() error {
	if r.Action != "" && !slices.Contains(audit.Actions(), r.Action) {
		return badRequest("there is no audit action %q", r.Action).WithHint("use one of " + strings.Trim(strings.ReplaceAll(fmt.Sprint(audit.Actions()), " ", ", "), "[]"))
	}
	return cmp.Or(checkSpan(r.Since, r.Until), r.Page.check())
}

// AuditResult is a page of entries, newest first.
type AuditResult struct {
	Entries []audit.Entry `json:"entries"`
	Next    *uint64       `json:"next" doc:"Pass as before for the next page; null on the last."`
}

// ExportRequest asks for the audit log as NDJSON, oldest first.
type ExportRequest struct {
	After uint64 `json:"after,omitempty" doc:"Only entries with a higher id."`
}

// AuditKeyResult is the public key that verifies entries and receipts.
type AuditKeyResult struct {
	Key string `json:"key"`
}

// AuditVerifyResult says whether the stored chain is whole.
type AuditVerifyResult struct {
	OK bool `json:"ok"`
	audit.Report
	Fault *audit.Fault `json:"fault,omitempty"`
}
