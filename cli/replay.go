package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ebb/engine/admin"
	"ebb/engine/deliver"
	"ebb/engine/fault"
)

const byFilter = "Name messages by id, or by filter with --yes. A filter without --yes counts by destination, changes\n" +
	"nothing, and exits 1. With --status, only the deliveries that have that status are acted on.\n" + timeForms

func (a *app) replay() *cobra.Command {
	var request deliver.ReplayRequest
	var edited string
	cmd := &cobra.Command{
		Use:   "replay [ID...]",
		Short: "Run messages through the transform and deliver them again",
		Long: "Each replay is a new generation, in arrival order, made by the scripts as they are on disk, reloaded or\n" +
			"not. One that fails again is a warning. A message whose content was dropped is refused.\n" +
			"Of a message named by id that has a failure, only what failed is sent again.\n" + byFilter,
		Example: "ebb replay 12 13\nebb replay 12 --resend --destination lab\nebb replay --status failed --since 24h --yes\n" +
			"ebb replay 12 --destination lab --edited mended.hl7 --reason 'ticket 4410'",
	}
	var targets deliver.Targets
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if edited != "" {
			if request.EditedBase64, err = readEdited(edited); err != nil {
				return err
			}
		}
		return a.actOn(cmd, args, targets, "Replayed",
			func(c *admin.Client, ctx context.Context, targets deliver.Targets) (deliver.ActionResult, error) {
				request.Targets = targets
				return c.Replay(ctx, request)
			})
	}
	a.targetFlags(cmd, &targets)
	cmd.Flags().BoolVar(&request.Resend, "resend", false, "send the stored outputs, without running the transform")
	cmd.Flags().Var(once{&edited}, "edited", "send this `FILE` in place of one message's output for one destination")
	reasonFlag(cmd, &request.Reason)
	return cmd
}

// readEdited returns the file that --edited names, in base64.
func readEdited(path string) (string, error) {
	if err := checkInput(path); err != nil {
		return "", err
	}
	data, err := os.ReadFile(path)
	if err == nil && len(data) == 0 {
		return "", usage(path+" is empty", "to send nothing, use ebb clear")
	}
	return base64.StdEncoding.EncodeToString(data), err
}

func (a *app) clear() *cobra.Command {
	var targets deliver.Targets
	cmd := &cobra.Command{
		Use:     "clear [ID...]",
		Short:   "Give up on failed or pending messages",
		Long:    "A cleared message is done, so its retention period starts.\n" + byFilter,
		Example: "ebb clear 12\nebb clear --channel adt-to-lab --status failed --yes",
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.actOn(cmd, args, targets, "Cleared",
				func(c *admin.Client, ctx context.Context, targets deliver.Targets) (deliver.ActionResult, error) {
					return c.Clear(ctx, deliver.ClearRequest{Targets: targets})
				})
		},
	}
	a.targetFlags(cmd, &targets)
	return cmd
}

func (a *app) targetFlags(cmd *cobra.Command, targets *deliver.Targets) {
	a.filterFlags(cmd, &targets.Filter)
	cmd.Flags().Var(once{&targets.Destination}, "destination", "only the deliveries to the destination with this `NAME`")
	cmd.Flags().BoolVar(&targets.Yes, "yes", false, "act on every message that the filter matches")
}

// actOn calls act for the messages whose ids are the arguments, or that the filter matches, and prints the outcome.
func (a *app) actOn(
	cmd *cobra.Command, args []string, targets deliver.Targets, verb string,
	act operation[deliver.Targets, deliver.ActionResult],
) (err error) {
	if targets.IDs, err = parseIDs(args); err != nil {
		return err
	}
	result, err := call(cmd.Context(), a, act, targets)
	switch {
	case err != nil:
		return err
	case result.Preview && len(result.IDs) > 0:
		return a.preview(result, cmd.Name())
	case result.Preview && len(result.Refused) == 0:
		return refusal("needs-yes", "no message that the filter matches can be "+strings.ToLower(verb),
			"ebb messages takes the same filter, and lists them")
	case len(result.IDs) > 0 || len(result.Refused) == 0:
		err = answer(a, result, func(w io.Writer) {
			writeIDs(w, verb, result.IDs)
			if len(result.Failed) > 0 {
				fmt.Fprintf(w, "%s failed again.\n", count(len(result.Failed), "message"))
			}
		})
		a.noteFaults("warning", result.Failed, func(f fault.Fault) string {
			return fmt.Sprintf("message %d failed again: ", f.ID)
		})
	}
	return cmp.Or(err, a.refusedError(result.Refused))
}

// preview prints what a filter would act on, and ends in the refusal that asks for --yes.
func (a *app) preview(result deliver.ActionResult, command string) error {
	n := len(result.IDs)
	beside := when(len(result.Refused) > 0, ", beside "+number(len(result.Refused))+" that would be refused")
	message := fmt.Sprintf("%s %s%s; nothing was changed", count(n, "message"), either(n == 1, "matches", "match"), beside)
	refused := refusal("needs-yes", message, "add --yes to "+command+" them")
	both := struct {
		deliver.ActionResult
		Error *fault.Error `json:"error"`
	}{result, fault.From(refused)}
	err := answer(a, both, func(w io.Writer) {
		if len(result.Destinations) == 0 {
			return
		}
		t := newTable(w, "CHANNEL", "DESTINATION", "DELIVERIES")
		for _, c := range result.Destinations {
			t.row(c.Channel, c.Name, number(c.Count))
		}
		t.end()
	})
	return cmp.Or(err, refused)
}

// refusedError is exit 4 when every message that was refused does not exist.
func (a *app) refusedError(faults []fault.Fault) error {
	if len(faults) == 0 {
		return nil
	}
	kind, first := fault.NotFound, faults[0]
	if i := slices.IndexFunc(faults, func(f fault.Fault) bool { return f.Code != string(fault.NotFound) }); i >= 0 {
		kind, first = fault.Refused, faults[i]
	}
	if len(faults) == 1 {
		return fault.Errorf(kind, first.Code, "%s", first.Message)
	}
	a.noteFaults("refused", faults, func(fault.Fault) string { return "" })
	return fault.Errorf(kind, first.Code, "%d messages were refused, and left as they were", len(faults))
}

func (a *app) noteFaults(label string, faults []fault.Fault, subject func(fault.Fault) string) {
	const most = 20
	for _, f := range faults[:min(len(faults), most)] {
		a.note(label, fmt.Sprintf("%s%s (%s)", subject(f), f.Message, f.Code))
	}
	if len(faults) > most {
		a.note(label, fmt.Sprintf("and %d more", len(faults)-most))
	}
}
