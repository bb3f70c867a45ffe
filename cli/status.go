package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"ebb/engine/admin"
	"ebb/engine/alarm"
	"ebb/engine/auditlog"
	"ebb/engine/status"
)

func (a *app) status() *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show channels, backlogs and alarms",
		Long:    "Exits 0 whether or not an engine is running, and with alarms too: a monitor reads them from --json.",
		Example: "ebb status\nebb status --json",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := ask(cmd.Context(), a, (*admin.Client).Status)
			if err != nil {
				return err
			}
			return answer(a, s, func(w io.Writer) {
				writeStopped(w, s.Retention.Stopped)
				writeEngine(w, s)
				writeChannels(w, s.Channels)
				writeBacklogs(w, s.Channels)
				writeForwarders(w, s.Forwarders)
				writeAlarms(w, s.Alarms)
			})
		},
	}
}

const deletionStopped = "Deletion has stopped"

// writeStopped comes first, since all that follows would suggest that sweeps do their work.
func writeStopped(w io.Writer, causes []alarm.Alarm) {
	for _, cause := range causes {
		fmt.Fprintf(w, "%s%s: %s\n", deletionStopped, when(cause.Channel != "", " on "+cause.Channel), plain(cause.Message))
	}
	if len(causes) > 0 {
		fmt.Fprintln(w)
	}
}

func writeEngine(w io.Writer, s status.StatusResult) {
	t := newTable(w)
	switch {
	case s.Standby:
		t.fact("Engine", "standing by since "+stamp(s.Started))
	case s.Running:
		t.fact("Engine", "running since "+stamp(s.Started))
	default:
		t.fact("Engine", "not running")
	}
	t.fact("Last sweep", stamp(s.Retention.LastSweep))
	t.fact("Last good sweep", when(!s.Retention.LastGoodSweep.Equal(s.Retention.LastSweep), stamp(s.Retention.LastGoodSweep)))
	t.fact("Next sweep", stamp(s.Retention.NextSweep))
	t.fact("Overdue since", stamp(s.Retention.OldestOverdue))
	t.fact("Holds", nonzero(s.Holds))
	t.fact("Disk", size(s.Disk.Used)+" used, "+size(s.Disk.Free)+" free")
	t.end()
}

func writeChannels(w io.Writer, channels []status.ChannelStatus) {
	fmt.Fprintln(w)
	t := newTable(w, "CHANNEL", "STATE", "PENDING", "FAILED", "DELIVERED", "FILTERED", "CLEARED", "STORED",
		"LAST RECEIVED", "CONNECTIONS")
	for _, c := range channels {
		n, connections := c.Counts, ""
		if c.Connections != nil {
			connections = number(*c.Connections)
		}
		t.row(c.Name, c.State, number(n.Pending), number(n.Failed), number(n.Delivered), number(n.Filtered),
			number(n.Cleared), number(n.Stored), stamp(c.LastReceived), connections)
	}
	t.end()
	for _, c := range channels {
		if c.Changed {
			fmt.Fprintf(w, "The files of %s have changed, and differ from what runs: ebb channel reload --changed\n", c.Name)
		}
	}
}

// writeBacklogs lists only the destinations that have deliveries pending or failed, or are paused.
func writeBacklogs(w io.Writer, channels []status.ChannelStatus) {
	var rows [][]string
	for _, c := range channels {
		for _, d := range c.Destinations {
			if d.Backlog == 0 && d.Failed == 0 && !d.Paused {
				continue
			}
			cause := d.Code + when(d.Blocked, " (blocked by message "+number(d.Head)+")") + when(d.Paused, " (paused)")
			rows = append(rows, []string{
				c.Name + "/" + d.Name, number(d.Backlog), number(d.Failed), stamp(d.OldestPending), strings.TrimSpace(cause),
			})
		}
	}
	if len(rows) == 0 {
		return
	}
	fmt.Fprintln(w)
	t := newTable(w, "DESTINATION", "BACKLOG", "FAILED", "OLDEST", "LAST ERROR")
	for _, cells := range rows {
		t.row(cells...)
	}
	t.end()
}

func writeForwarders(w io.Writer, forwarders []auditlog.ForwarderStatus) {
	if len(forwarders) == 0 {
		return
	}
	fmt.Fprintln(w)
	t := newTable(w, "FORWARDER", "CURSOR", "LAG", "FAILING SINCE", "LAST ERROR")
	for _, f := range forwarders {
		t.row(f.Name, number(f.Cursor), number(f.Lag), stamp(f.FailingSince), f.Code)
	}
	t.end()
}

func writeAlarms(w io.Writer, alarms []alarm.Alarm) {
	fmt.Fprintln(w)
	if len(alarms) == 0 {
		fmt.Fprintln(w, "No alarms.")
	}
	for _, alarm := range alarms {
		fmt.Fprintf(w, "ALARM %s%s: %s\n", alarm.Code, when(alarm.Channel != "", " on "+alarm.Channel), plain(alarm.Message))
		writeBlock(w, "  hint: ", alarm.Hint)
	}
}
