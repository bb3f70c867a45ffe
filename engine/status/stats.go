package status

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"ebb/engine/access"
	"ebb/engine/fault"
	"ebb/engine/search"
	"ebb/eventlog/event"
)

// StatsRequest asks for the counts of some days, UTC. A day that a bound cuts through counts whole.
type StatsRequest struct {
	Channel string       `json:"channel,omitempty"`
	Since   search.Time  `json:"since,omitzero"`
	Until   search.Until `json:"until,omitzero"`
	By      string       `json:"by,omitempty" doc:"day, the default, or month."`
}

var periodLayouts = map[string]string{"day": time.DateOnly, "month": "2006-01"}

func (r *StatsRequest) Check() error {
	r.By = cmp.Or(r.By, "day")
	if periodLayouts[r.By] == "" {
		return fault.BadRequest("counts cannot be given by %q", r.By).WithHint("use day or month")
	}
	return search.CheckSpan(r.Since, r.Until)
}

// StatsResult is the counts by period, channel and destination. Each outcome is in one row, so a column can be summed.
type StatsResult struct {
	Rows []StatsRow `json:"rows"`
}

// StatsRow counts messages if it has no destination, and else that destination's deliveries.
type StatsRow struct {
	Period      string `json:"period"`
	Channel     string `json:"channel"`
	Destination string `json:"destination"`
	Received    int64  `json:"received"`
	Delivered   int64  `json:"delivered"`
	Filtered    int64  `json:"filtered"`
	Failed      int64  `json:"failed" doc:"Each failure counts, even if a replay then mended it."`
}

// Stats gives the daily counts, which outlive the messages.
func (r *Reporter) Stats(_ context.Context, _ access.Caller, req StatsRequest) (result StatsResult, err error) {
	if req.Channel != "" && r.Store.KnownChannel(req.Channel) == "" {
		return result, fault.NoSuchChannel(req.Channel)
	}
	last := int64(math.MaxInt64)
	if !req.Until.IsZero() {
		last = (req.Until.UnixMilli() - 1) / event.DayMillis
	}
	days, err := r.Store.Days(req.Since.UnixMilli()/event.DayMillis, last)
	if err != nil {
		return result, fault.Explain(err)
	}
	sums := map[[3]string]event.Day{}
	for _, day := range days {
		if req.Channel == "" || req.Channel == day.Channel {
			key := [3]string{
				time.UnixMilli(day.Number * event.DayMillis).UTC().Format(periodLayouts[req.By]), day.Channel,
				day.Destination,
			}
			sum := sums[key]
			sum.Add(&day)
			sums[key] = sum
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(sums), func(a, b [3]string) int { return slices.Compare(a[:], b[:]) }) {
		if n := sums[key]; n.Received+n.Delivered+n.Filtered+n.Failed > 0 {
			result.Rows = append(result.Rows, StatsRow{key[0], key[1], key[2], n.Received, n.Delivered, n.Filtered, n.Failed})
		}
	}
	return result, nil
}
