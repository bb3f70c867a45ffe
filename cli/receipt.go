package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"ebb/engine/admin"
	"ebb/engine/purge"
	"ebb/eventlog/audit"
)

func (a *app) receipt() *cobra.Command {
	return &cobra.Command{
		Use:   "receipt [ID]",
		Short: "List purge receipts, or print one again",
		Long: `With an ID it prints the signed receipt as JSON. A printed receipt lets its holder test a guess at whom
it is about, so each print is audited.`,
		Example: "ebb receipt\nebb receipt 12 > receipt.json",
		Args:    takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				result, err := ask(cmd.Context(), a, (*admin.Client).Receipts)
				if err != nil {
					return err
				}
				return answer(a, result, func(w io.Writer) { writeReceipts(w, result) })
			}
			id, err := strconv.ParseUint(args[0], 10, 64)
			if err != nil {
				return usage(fmt.Sprintf("%q is not the number of a receipt", args[0]), "`ebb receipt` lists them")
			}
			receipt, err := call(cmd.Context(), a, (*admin.Client).Receipt, purge.ReceiptRequest{ID: id})
			if err != nil {
				return err
			}
			return answer(a, receipt, func(w io.Writer) { _ = writeReceipt(w, &receipt) }) // the writer keeps the error
		},
	}
}

func writeReceipt(w io.Writer, receipt *audit.Receipt) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(receipt)
}

// saveReceipt gives the file its name only if the whole receipt was written.
func saveReceipt(file *newFile, receipt *audit.Receipt) error {
	if err := writeReceipt(file, receipt); err != nil {
		return err
	}
	return file.keep()
}

func writeReceipts(w io.Writer, r purge.ReceiptsResult) {
	if len(r.Receipts) == 0 {
		fmt.Fprintln(w, "No receipts.")
	} else {
		t := newTable(w, "ID", "AT", "COMPLETE", "ERASED", "ACTOR", "REASON")
		for _, each := range r.Receipts {
			t.row(number(each.ID), stamp(each.At), either(each.Complete, "yes", "no"),
				describeErased(each.Deleted, each.ArchivedRows, each.Places), each.Actor, each.Reason)
		}
		t.end()
	}
	for _, lost := range r.Lost {
		fmt.Fprintln(w, lost.Message)
	}
	if r.Unfinished > 0 {
		fmt.Fprintf(w, "Not yet finished: %s. The next sweep goes on; `ebb retention` runs one now.\n",
			count(r.Unfinished, "purge"))
	}
}
