package deliver

import (
	"cmp"

	"ebb/engine/fault"
	"ebb/engine/search"
)

// Targets names the messages of a replay or clear: by IDs or by Filter, never both.
type Targets struct {
	IDs []uint64 `json:"ids,omitempty"`
	search.Filter
	Destination string `json:"destination,omitempty" doc:"Only this destination's deliveries."`
	Yes         bool   `json:"yes,omitempty" doc:"Without it a filter only previews. Ids need none."`
}

// Preview reports whether the engine is only to say what it would act on.
func (t Targets) Preview() bool { return len(t.IDs) == 0 && !t.Yes }

func (t Targets) Check() error {
	if (len(t.IDs) == 0) == t.IsZero() {
		return fault.BadRequest("name the messages either by ids or by a filter").
			WithHint("the filters are --channel, --status, --since, --until, --where, --tenant and --text")
	}
	return t.Filter.Check()
}

// ReplayRequest sends messages again as a new generation.
type ReplayRequest struct {
	Targets
	Resend bool `json:"resend,omitempty" doc:"Send the stored outputs, without running the transform."`

	Edited       string `json:"edited,omitempty" holds:"message" doc:"Text to send in place of one message's output for one destination."`
	EditedBase64 string `json:"editedBase64,omitempty" holds:"message" doc:"The same, as exact bytes."`
	Reason       string `json:"reason,omitempty" doc:"Why it was edited. It goes into the audit log, so it may hold no identifier."`
}

func (r ReplayRequest) isEdit() bool { return r.Edited != "" || r.EditedBase64 != "" }

func (r ReplayRequest) Check() error {
	switch {
	case !r.isEdit() && r.Reason != "":
		return fault.BadRequest("a reason goes only with an edited message")
	case !r.isEdit():
		return r.Targets.Check()
	case r.Edited != "" && r.EditedBase64 != "":
		return fault.BadRequest("give either edited or editedBase64")
	case len(r.IDs) != 1 || r.Destination == "":
		return fault.BadRequest("an edit is of one message, for one destination").
			WithHint("give one id, and `--destination NAME`")
	}
	return cmp.Or(r.Targets.Check(), search.Selector{}.CheckReason(r.Reason))
}

// DestinationCount is the deliveries to one destination that an action is about.
type DestinationCount struct {
	Channel string `json:"channel"`
	Name    string `json:"name"`
	Count   int    `json:"count" doc:"A message that has yet to reach the destination counts as one."`
}

// ClearRequest gives up on failed or pending messages.
type ClearRequest struct{ Targets }

// ActionResult names the messages acted on, in arrival order, and those that were not.
type ActionResult struct {
	IDs          []uint64           `json:"ids"`
	Refused      []fault.Fault      `json:"refused" doc:"With codes such as not-found and content-dropped."`
	Failed       []fault.Fault      `json:"failed,omitempty" doc:"Those that were replayed and failed again, before any delivery was tried."`
	Destinations []DestinationCount `json:"destinations"`
	Preview      bool               `json:"preview,omitempty" doc:"Nothing was changed."`
}
