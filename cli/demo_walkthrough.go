package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"ebb/archive"
	"ebb/engine/admin"
	"ebb/engine/place"
	"ebb/engine/query"
	"ebb/engine/search"
	"ebb/engine/status"
	"ebb/engine/sweep"
	"ebb/eventlog/audit"
	"ebb/eventlog/wait"
)

const (
	demoMessages = 5
	demoTimeout  = time.Minute
)

// A walkthrough follows a few messages through their whole life. It prints only what the engine answers.
type walkthrough struct {
	demoProject
	IDs      []uint64 `json:"ids"`
	Archives []string `json:"archives"`
	Entries  int      `json:"auditEntries"`

	client *admin.Client
	sender *demoSender
	out    *bufio.Writer
	began  time.Time
}

func (s *walkthrough) run(ctx context.Context) error {
	s.began = time.Now()
	s.printLine("Ebb is running a real project in %s, with clocks of seconds.", plain(s.Dir))
	for _, step := range []func(context.Context) error{s.receive, s.expire, s.archived, s.audited} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *walkthrough) printLine(format string, args ...any) {
	fmt.Fprintf(s.out, format+"\n", args...)
	_ = s.out.Flush() // the writer keeps the error, and the command's last flush returns it
}

func (s *walkthrough) receive(ctx context.Context) error {
	s.printLine("\n1. Receive. Sending %d made-up HL7 messages over MLLP to %s.", demoMessages, s.MLLP)
	if err := s.sender.send(ctx, demoMessages); err != nil {
		return err
	}
	s.printLine("Each was acknowledged once it was encrypted and on disk.")

	s.printLine("\n2. Deliver. The transform sends admissions to %s, and filters the rest.",
		plain(filepath.Join(s.Dir, "data", demoChannel, "out")))
	if err := s.await(ctx, "delivered", func(c status.Counts) bool { return c.Pending == 0 }); err != nil {
		return err
	}
	list, err := s.client.Messages(ctx, query.MessagesRequest{Page: search.Page{Limit: demoMessages}})
	if err != nil {
		return err
	}
	for _, m := range slices.Backward(list.Messages) {
		s.IDs = append(s.IDs, m.ID)
	}
	list.Next = nil
	writeMessages(s.out, list)
	return nil
}

func (s *walkthrough) expire(ctx context.Context) error {
	policy, err := s.client.Policy(ctx, status.PolicyRequest{})
	if err != nil {
		return err
	}
	s.printLine("\n3. Expire.")
	for _, c := range policy.Channels {
		s.printLine("The rule for %s: %s", c.Name, plain(c.Summary))
	}
	s.printLine("Waiting for the engine's own sweeps...")
	// A hold from an earlier demo's console wins over the clock, so what it keeps is not waited for.
	held := 0
	err = s.await(ctx, "expired", func(c status.Counts) bool {
		if policy.Holds > 0 {
			if due, err := s.client.Retention(ctx, sweep.RetentionRequest{DryRun: true}); err == nil {
				held = due.Held
			}
		}
		return c.Total()-c.Failed <= held
	})
	if err != nil {
		return err
	}
	s.printLine("After %s they have expired: their rows are deleted and their keys destroyed%s.",
		time.Since(s.began).Round(time.Second), when(held > 0, ", but for "+number(held)+" under a hold"))
	return nil
}

func (s *walkthrough) archived(ctx context.Context) error {
	result, err := s.client.Archives(ctx, place.ArchivesRequest{})
	if err != nil {
		return err
	}
	result.Archives = slices.DeleteFunc(result.Archives, func(f archive.Info) bool { return f.Created.Before(s.began) })
	for _, f := range result.Archives {
		s.Archives = append(s.Archives, f.File)
	}
	s.printLine("\n4. Archive. Before each step, they were archived to an encrypted file, which was read back and checked.")
	writeArchives(s.out, result, nil)
	return problemsError(result.Problems)
}

func (s *walkthrough) audited(ctx context.Context) error {
	request := query.AuditRequest{Since: search.Time{Time: s.began}, Page: search.Page{Limit: search.MaxLimit}}
	result, err := s.client.Audit(ctx, request)
	if err != nil {
		return err
	}
	s.printLine("\n5. Audit. Every search, archive and deletion is on record, with no content or identifier.")
	// Each sweep has an entry, and there is one a second, so those are left out.
	writeEntries(s.out, slices.DeleteFunc(result.Entries, func(e audit.Entry) bool { return e.Action == audit.Retention }))
	verdict, err := s.client.VerifyAudit(ctx)
	if err != nil {
		return err
	}
	s.Entries = verdict.Entries
	writeVerdict(s.out, verdict)
	return verdictError(verdict)
}

// await polls the status, which unlike a search leaves no audit entry.
func (s *walkthrough) await(ctx context.Context, outcome string, done func(status.Counts) bool) error {
	demoIsDone := func(c status.ChannelStatus) bool { return c.Name == demoChannel && done(c.Counts) }
	for deadline := time.Now().Add(demoTimeout); time.Now().Before(deadline); {
		now, err := s.client.Status(ctx)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(now.Channels, demoIsDone) {
			return nil
		}
		// After a long stop the engine suspends its sweeps, in case the clock is wrong, until one is run by hand.
		if len(now.Alarms) > 0 {
			if _, err := s.client.Retention(ctx, sweep.RetentionRequest{}); err != nil {
				return err
			}
		}
		if !wait.Sleep(ctx, 250*time.Millisecond) {
			return ctx.Err()
		}
	}
	return refusal("demo-stalled", fmt.Sprintf("the messages were not %s within %s", outcome, demoTimeout),
		fmt.Sprintf("see ebb -C %s status, or remove that folder and run the demo again", shellWord(s.Dir)))
}

func (s *walkthrough) writeEnding(w io.Writer, once bool) {
	fmt.Fprintf(w, "\nLook around:\n  ebb -C %[1]s policy\n  ebb -C %[1]s audit\n  ebb -C %[1]s archive list\n",
		shellWord(s.Dir))
	fmt.Fprint(w, "Start your own:\n  ebb init my-project\n")
	fmt.Fprintf(w, "\nConsole: %s#token=%s\nToken:   %[2]s\n", s.Console, s.Token)
	if once {
		fmt.Fprintf(w, "The engine stops here. To open the console: ebb -C %s start\n", shellWord(s.Dir))
	} else {
		fmt.Fprintln(w, "Messages keep arriving until you press Ctrl-C. "+
			"From here on, their content is kept for 2 minutes and their rows for 5.")
	}
}
