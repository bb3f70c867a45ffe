package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"ebb/engine/admin"
	"ebb/engine/fault"
	"ebb/engine/receive"
)

const stdinName = "-"

func (a *app) send() *cobra.Command {
	return &cobra.Command{
		Use:   "send CHANNEL [FILE...]",
		Short: "Hand messages to a channel",
		Long: `Splits each file, or stdin, as a file source would, and returns once the messages are on disk. With no
engine running they wait for the next start. A message that is stored as failed is a warning; one that
is not stored is exit 1. On a json channel a bad record refuses its whole file, or in a file of over
20,000 records or 4 MiB, all from the batch that it is in.`,
		Example: "ebb send adt-to-lab samples/admit.hl7\ncat records.ndjson | ebb send sessions",
		Args:    takes(1, anyNumber),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return a.channelNames(cmd, args, typed)
			}
			return nil, cobra.ShellCompDirectiveDefault
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := a.filesToSend(args[1:])
			if err != nil {
				return err
			}
			var all receive.SendResult
			err = a.withClient(cmd.Context(), func(c *admin.Client) error {
				for i, file := range files {
					err := a.sendFile(cmd.Context(), c, args[0], file, &all)
					if err != nil && len(files) > 1 {
						return fmt.Errorf("stopped at %s, file %d of %d: %w", file, i+1, len(files), err)
					}
					if err != nil {
						return err
					}
				}
				return nil
			})
			if err != nil && len(all.IDs) == 0 {
				return err
			}
			if n := len(all.Refused); n > 0 && err == nil {
				err = refusal(all.Refused[0].Code, count(n, "message")+" could not be stored",
					"the others are stored: mend these, and send only them")
			}
			return cmp.Or(answer(a, all, func(w io.Writer) { writeIDs(w, "Stored", all.IDs) }), err)
		},
	}
}

// filesToSend finds a mistyped name before any message is stored.
func (a *app) filesToSend(files []string) ([]string, error) {
	if len(files) == 0 {
		if term.IsTerminal(int(a.stdin.Fd())) {
			return nil, usage("there is nothing to send", "name a file, or pipe messages in")
		}
		return []string{stdinName}, nil
	}
	for _, file := range files {
		if err := checkInput(file); err != nil && file != stdinName {
			return nil, err
		}
	}
	return files, nil
}

func (a *app) sendFile(ctx context.Context, c *admin.Client, channel, file string, all *receive.SendResult) error {
	input, name := a.stdin, "stdin"
	if file != stdinName {
		f, err := openInput(file)
		if err != nil {
			return err
		}
		defer f.Close()
		input, name = f, file
	}
	// A read from stdin cannot be interrupted, so the request reads from an io.Pipe, which ctx can close.
	body, feed := io.Pipe()
	defer body.Close()
	defer context.AfterFunc(ctx, func() { feed.CloseWithError(ctx.Err()) })()
	go func() {
		_, err := io.Copy(feed, input)
		feed.CloseWithError(err)
	}()

	result, err := c.Send(ctx, receive.SendRequest{Channel: channel, AsFile: true, StrictRecords: true, Body: body})
	if cause, ok := errors.AsType[*fault.Error](err); ok && cause.Kind == fault.Usage {
		return refusal(cause.Code, cause.Message, cause.Hint) // the fault is in the input, not on the command line
	} else if err != nil {
		return err
	}
	for _, note := range result.Notes {
		a.note("warning", name+": "+note)
	}
	a.noteFaults("warning", result.Failed, func(f fault.Fault) string {
		return fmt.Sprintf("%s: message %d is stored as failed: ", name, f.ID)
	})
	a.noteFaults("refused", result.Refused, func(f fault.Fault) string {
		return fmt.Sprintf("%s: its message number %d: ", name, f.ID)
	})
	all.IDs = append(all.IDs, result.IDs...)
	all.Failed = append(all.Failed, result.Failed...)
	all.Refused = append(all.Refused, result.Refused...)
	all.Notes = append(all.Notes, result.Notes...)
	return nil
}

func writeIDs(w io.Writer, verb string, ids []uint64) {
	fmt.Fprintf(w, "%s %s%s\n", verb, count(len(ids), "message"), either(len(ids) > 0, ": "+ranges(ids), "."))
}
