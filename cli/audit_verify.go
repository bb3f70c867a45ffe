package cli

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ebb/engine/admin"
	"ebb/engine/auditlog"
	"ebb/engine/place"
	"ebb/engine/search"
	"ebb/eventlog/audit"
)

func (a *app) auditVerify() *cobra.Command {
	var file, key string
	var options audit.VerifyOptions
	var about search.Selector
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check the audit log, an export or a purge receipt",
		Long: `Names the first entry that was changed, removed, reordered or inserted, and exits 1.
With --file and --key it needs no project. With --tenant or --where, as the purge had them, it also proves
whom a receipt is about.`,
		Example: "ebb audit verify\nebb audit verify --file audit.ndjson --key audit.pub\n" +
			"ebb audit verify --file receipt.json --tenant acme",
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var result auditlog.AuditVerifyResult
			switch {
			case file != "":
				result, err = a.verifyFile(cmd.Context(), file, key, options)
				if err == nil && !about.IsZero() {
					err = checkSubject(&result, about)
				}
			case key != "" || options.AllowRepeats || !about.IsZero():
				err = usage("--key, --tenant, --where and --allow-repeats are for a file", "add --file FILE")
			default:
				result, err = ask(cmd.Context(), a, (*admin.Client).VerifyAudit)
			}
			if err != nil {
				return err
			}
			return cmp.Or(answer(a, result, func(w io.Writer) { writeVerdict(w, result) }), verdictError(result))
		},
	}
	cmd.Flags().StringVar(&file, "file", "", "check this `FILE` in place of the store")
	cmd.Flags().StringVar(&key, "key", "",
		"the `KEY` as \"ebb audit key\" prints it, or a file that holds it; by default the project's")
	cmd.Flags().Var(once{&about.Tenant}, "tenant", "prove that the receipt is about this `TENANT`")
	cmd.Flags().Var(&about.Where, "where", "prove that the receipt is about `FIELD=VALUE`; can be repeated")
	cmd.Flags().BoolVar(&options.AllowRepeats, "allow-repeats", false,
		"accept exact repeats of entries, which a forwarded copy can have")
	return cmd
}

func (a *app) verifyFile(
	ctx context.Context, path, keyText string, options audit.VerifyOptions,
) (result auditlog.AuditVerifyResult, err error) {
	file, err := openInput(path)
	if err != nil {
		return result, err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	if keyText == "" {
		own, err := ask(ctx, a, (*admin.Client).AuditKey)
		if err != nil {
			return result, fmt.Errorf("without --key, the project's key is needed: %w", err)
		}
		keyText = own.Key
	}
	key, err := readPublicKey(keyText)
	if err != nil {
		return result, usage("--key: "+err.Error(), `give the line that "ebb audit key" prints, or a file that holds it`)
	}
	if isZip(file) {
		return verifyExport(path, key)
	}
	result.Report, err = audit.VerifyFile(file, key, options)
	result.OK = err == nil
	if ctx.Err() != nil {
		return result, ctx.Err()
	}
	if errors.As(err, &result.Fault) {
		return result, nil
	}
	return result, err
}

// checkSubject fails unless a verified file is the receipt of a purge of just that tenant and those values.
func checkSubject(result *auditlog.AuditVerifyResult, about search.Selector) error {
	if result.Receipt == nil {
		return usage("--tenant and --where are for a receipt, and this file has audit entries",
			"`ebb audit --tenant` searches the audit log")
	}
	subject := audit.Subject{Tenant: about.Tenant}
	for _, m := range about.Where {
		subject.Where = append(subject.Where, m.Field+"="+m.Value)
	}
	if err := result.Receipt.About(subject); err != nil {
		return refusal("other-subject", err.Error(), "the receipt's signature does verify")
	}
	result.SubjectProved = true
	return nil
}

// readPublicKey takes the key's line, or the name of a file as any shell would save it.
func readPublicKey(text string) (ed25519.PublicKey, error) {
	if file, err := os.Open(text); err == nil {
		defer file.Close()
		line, err := io.ReadAll(transform.NewReader(io.LimitReader(file, 4096), unicode.BOMOverride(transform.Nop)))
		if err != nil {
			return nil, err
		}
		text = string(line)
	}
	return audit.ParseKey(text)
}

func verdictError(r auditlog.AuditVerifyResult) error {
	if r.OK {
		return nil
	}
	return refusal("audit-altered", fmt.Sprint("the audit log does not verify: ", r.Fault),
		"keep this copy as it is, and compare it with a forwarded one")
}

func writeVerdict(w io.Writer, r auditlog.AuditVerifyResult) {
	switch {
	case r.Fault != nil:
		fmt.Fprintf(w, "Not verified: %s\n", plain(r.Fault.Error()))
	case r.ExportedFiles != nil:
		fmt.Fprintf(w, "Verified the export's manifest, and its %s.\n", count(*r.ExportedFiles, "file"))
	case r.Receipt != nil:
		writeReceiptVerdict(w, r.Receipt, r.SubjectProved)
	case r.Entries == 0:
		fmt.Fprintln(w, "The audit log has no entries yet.")
	default:
		repeats := when(r.Repeats > 0, ", with "+count(r.Repeats, "repeat"))
		fmt.Fprintf(w, "Verified %s, from %d to %d%s.\n", count(r.Entries, "entry"), r.First, r.Head.ID, repeats)
		fmt.Fprintf(w, "Last hash: %s\n", r.Head.Hash)
	}
}

func writeReceiptVerdict(w io.Writer, receipt *audit.Receipt, subjectProved bool) {
	var places []audit.Place
	if receipt.Coverage != nil {
		places = receipt.Places
	}
	erased := describeErased(receipt.Deleted.Count, place.RowsAmong(receipt.Deleted.IDs), places)
	fmt.Fprintf(w, "Verified the receipt: %s purged %s at %s (audit entry %d).\n",
		plain(receipt.Actor), erased, stamp(receipt.At), receipt.ID)
	if subjectProved {
		only := receipt.Selector
		fmt.Fprintf(w, "It is about whom you named%s%s.\n",
			when(only.Channel != "", ", in channel "+plain(only.Channel)+" alone"),
			when(only.Message != 0, fmt.Sprintf(", in message %d alone", only.Message)))
	}
	if c := receipt.Coverage; c != nil {
		fmt.Fprintf(w, "The purge was %scomplete%s.\n", when(!c.Complete, "NOT "), when(!c.Matched, ", and matched nothing"))
	}
}
