package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"ebb/engine/admin"
	"ebb/engine/auditlog"
	"ebb/engine/query"
	"ebb/eventlog/audit"
)

func (a *app) audit() *cobra.Command {
	var request query.AuditRequest
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Read, export and verify the audit log",
		Long:    "Lists entries, newest first.\n" + timeForms,
		Example: "ebb audit --action content-view --since 7d\nebb audit --message 12\nebb audit --where mrn=TEST-1001",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := call(cmd.Context(), a, (*admin.Client).Audit, request)
			if err != nil {
				return err
			}
			return answer(a, result, func(w io.Writer) {
				writeEntries(w, result.Entries)
				writeTraced(w, result.Traced)
				writeNext(w, result.Next)
			})
		},
	}
	flags := cmd.Flags()
	flags.Var(once{(*string)(&request.Action)}, "action", "only this `ACTION`, such as content-view or retention.delete")
	flags.Var(once{&request.Actor}, "actor", "only the user or token with this `NAME`")
	a.channelFlag(cmd, &request.Channel)
	flags.Var(idFlag{&request.Message}, "message", "only the message with this `ID`, and the batch that deleted it")
	flags.Var(&request.Where, "where", "who searched for, saw or purged `FIELD=VALUE`")
	flags.Var(once{&request.Tenant}, "tenant", "who searched for, saw, held or purged this `TENANT`")
	flags.BoolVar(&request.Kept, "kept", false, "list the records of holds that have outlived the audit period")
	spanFlags(cmd, &request.Since, &request.Until)
	pageFlags(cmd, &request.Page)
	var actions []string
	for _, action := range audit.Actions() {
		actions = append(actions, string(action))
	}
	completeFrom(cmd, "action", actions...)
	cmd.AddCommand(a.auditExport(), a.auditKey(), a.auditVerify())
	return cmd
}

func writeTraced(w io.Writer, traced *query.Traced) {
	if traced == nil {
		return
	}
	fmt.Fprintf(w, "A sweep's entry names nobody, so this follows the messages that other entries name: %d.\n", traced.Named)
	if traced.Stored != nil {
		fmt.Fprintf(w, "Still stored: %d.\n", *traced.Stored)
	}
}

func writeEntries(w io.Writer, entries []audit.Entry) {
	if len(entries) == 0 {
		fmt.Fprintln(w, "No entries.")
		return
	}
	t := newTable(w, "ID", "AT", "ACTOR", "ACTION", "OUTCOME", "CHANNEL", "MESSAGE", "DETAIL")
	for _, e := range entries {
		t.row(number(e.ID), stamp(e.At), e.Actor, string(e.Action), string(e.Outcome),
			e.Channel, nonzero(e.Message), e.Detail.String())
	}
	t.end()
}

func (a *app) auditExport() *cobra.Command {
	var request auditlog.ExportRequest
	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Print the audit log as NDJSON, oldest first",
		Example: "ebb audit export > audit.ndjson",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return stream(cmd.Context(), a, (*admin.Client).ExportAudit, request)
		},
	}
	cmd.Flags().Func("after", "only entries above this `ID`, to add to an earlier export", func(text string) (err error) {
		if text != "0" {
			request.After, err = parseID(text)
		}
		return err
	})
	return cmd
}

func (a *app) auditKey() *cobra.Command {
	return &cobra.Command{
		Use:     "key",
		Short:   "Print the public key that verifies entries and receipts",
		Example: "ebb audit key > audit.pub",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := ask(cmd.Context(), a, (*admin.Client).AuditKey)
			if err != nil {
				return err
			}
			return answer(a, result, func(w io.Writer) { fmt.Fprintln(w, result.Key) })
		},
	}
}
