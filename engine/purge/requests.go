package purge

import (
	"cmp"
	"strings"
	"time"

	"ebb/engine/fault"
	"ebb/engine/place"
	"ebb/engine/search"
	"ebb/eventlog/audit"
)

// PurgeRequest removes what a selector matches, or previews that.
type PurgeRequest struct {
	search.Selector
	Reason         string `json:"reason,omitempty" doc:"Needed with yes. Goes into the audit log, so it may not repeat a where value."`
	IncludePending bool   `json:"includePending,omitempty" doc:"Also remove messages that are not yet delivered."`
	Close          bool   `json:"close,omitempty" doc:"With a tenant alone: also refuse its later messages, until it is reopened."`
	Yes            bool   `json:"yes,omitempty" doc:"Without it nothing is changed."`
}

func (r PurgeRequest) Check() error {
	wholeTenant := strings.TrimSpace(r.Tenant) != "" && r.Message == 0 && r.Channel == "" && len(r.Where) == 0
	if r.Close && !wholeTenant {
		return fault.BadRequest("only a purge of a whole tenant can close it").
			WithHint("give --tenant, and no --message, --channel or --where")
	}
	if !r.Yes && r.Reason == "" {
		return r.Selector.Check()
	}
	return cmp.Or(r.Selector.Check(), r.CheckReason(r.Reason))
}

// PurgeResult says what went and what was left; in a preview, what would.
type PurgeResult struct {
	Preview    bool   `json:"preview"`
	Complete   bool   `json:"complete" doc:"Every place answered, with nothing held, pending, failed or unsearched. False in a preview."`
	Matched    bool   `json:"matched" doc:"False if no place has anything that the selector picks."`
	Closed     bool   `json:"closed,omitempty" doc:"The tenant's later messages are refused."`
	ReceiptID  uint64 `json:"receiptId,omitempty"`
	Unfinished bool   `json:"unfinished,omitempty" doc:"It waits for a place. A sweep finishes it once that place answers, with a new receipt."`
	place.Tally
	Backups        []audit.Backups `json:"backups" doc:"Those taken before the purge, by master key. They keep what it erases."`
	ErasurePending bool            `json:"erasurePending,omitempty"`
	Receipt        *audit.Receipt  `json:"receipt" doc:"Null in a preview."`
}

// ReceiptsResult lists the stored receipts, newest first.
type ReceiptsResult struct {
	Receipts   []ReceiptSummary `json:"receipts"`
	Unfinished int              `json:"unfinished" doc:"Purges that have yet to reach every place. Each sweep goes on with them."`
	Lost       []LostReceipts   `json:"lost,omitempty" doc:"The receipts that restores could not bring back."`
}

// LostReceipts is a time after a backup, whose receipts were lost when that backup was restored.
type LostReceipts struct {
	From       time.Time `json:"from"`
	To         time.Time `json:"to"`
	IDs        []uint64  `json:"ids,omitempty" doc:"Each is also the id of the purge's audit entry. None are known if those entries were lost too."`
	Incomplete []uint64  `json:"incomplete,omitempty" doc:"Those of purges that left something."`
	Unsure     []uint64  `json:"unsure,omitempty" doc:"Those of purges that may have covered messages which are back."`
	Message    string    `json:"message"`
}

// ReceiptSummary is what a list says of one receipt.
type ReceiptSummary struct {
	ID           uint64        `json:"id"`
	At           time.Time     `json:"at"`
	Complete     bool          `json:"complete"`
	Actor        string        `json:"actor"`
	Reason       string        `json:"reason"`
	Deleted      int           `json:"deleted"`
	ArchivedRows int           `json:"archivedRows,omitempty" doc:"The part of deleted that is tables' rows in archives. Rows in the tables are under places."`
	Places       []audit.Place `json:"places"`
}

// ReceiptRequest names one receipt.
type ReceiptRequest struct {
	ID uint64 `json:"-" path:"id"`
}

// ClosedTenant is a tenant whose messages are refused.
type ClosedTenant struct {
	Tag     string    `json:"tag" doc:"As audit entries name the tenant."`
	Closed  time.Time `json:"closed"`
	Actor   string    `json:"actor"`
	Refused int       `json:"refused" doc:"Messages that came since."`
}

// ClosedTenantsResult lists them, newest first.
type ClosedTenantsResult struct {
	Tenants []ClosedTenant `json:"tenants"`
}

// ReopenRequest takes a closed tenant's messages again.
type ReopenRequest struct {
	Tenant string `json:"tenant"`
	Reason string `json:"reason,omitempty" doc:"Goes into the audit log."`
}

func (r ReopenRequest) Check() error {
	if strings.TrimSpace(r.Tenant) == "" {
		return fault.BadRequest("no tenant is named").WithHint("give its name as the purge had it")
	}
	if r.Reason == "" {
		return nil
	}
	return search.Selector{}.CheckReason(r.Reason)
}
