package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ebb/engine/admin"
	"ebb/engine/place"
	"ebb/engine/place/eraser"
	"ebb/engine/purge"
	"ebb/eventlog/audit"
)

func (a *app) purge() *cobra.Command {
	var request purge.PurgeRequest
	var receiptPath string
	cmd := &cobra.Command{
		Use:   "purge SELECTOR --reason TEXT",
		Short: "Erase a patient, a tenant or a channel now, from every place that has a copy",
		Long: `Without --yes it is a preview by channel and tenant. With --yes it gives a signed receipt, which
"ebb audit verify --file" checks and "ebb receipt" prints again. It exits 0 only if the purge is complete:
every place answered, with nothing held, pending, failed or not searched.
` + selectorForms,
		Example: "ebb purge --tenant acme --reason \"ticket 4410\"\n" +
			"ebb purge --tenant acme --reason \"ticket 4410\" --yes --receipt receipt.json",
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var file *newFile
			if receiptPath != "" {
				if !request.Yes {
					return usage("a preview has no receipt", "add --yes, or leave out --receipt")
				}
				if file, err = createFile(receiptPath); err != nil {
					return err
				}
				defer file.discard()
			}
			result, err := call(cmd.Context(), a, (*admin.Client).Purge, request)
			if err != nil {
				return err
			}
			var saved string
			if file != nil {
				err = saveReceipt(file, result.Receipt)
				saved = when(err == nil, receiptPath)
			}
			err = cmp.Or(err, answer(a, result, func(w io.Writer) { writePurge(w, result, request.Tenant, saved) }))
			if err != nil || result.Preview || result.Complete {
				return err
			}
			hint := "deal with each, then run the same purge again"
			if result.Unfinished {
				hint += "; it stays open, and a sweep finishes it once each place that `ebb status` names has answered"
			}
			return refusal("purge-incomplete",
				fmt.Sprintf("the purge left something: %d held, %d pending, %d failed, %d not searched%s",
					result.Held, result.Pending, result.Failed, result.Unsearched,
					when(result.ErasurePending, ", and a replica's copy")),
				hint)
		},
	}
	a.selectorFlags(cmd, &request.Selector)
	reasonFlag(cmd, &request.Reason)
	cmd.Flags().BoolVar(&request.IncludePending, "include-pending", false, "also erase messages that are not yet delivered")
	cmd.Flags().BoolVar(&request.Close, "close", false, `with --tenant: refuse its later messages, until "ebb tenant reopen"`)
	cmd.Flags().BoolVar(&request.Yes, "yes", false, "erase; this cannot be undone")
	cmd.Flags().StringVar(&receiptPath, "receipt", "", "write the signed receipt to this new `FILE`")
	return cmd
}

// writePurge ends with the receipt itself, unless it was saved. tenant is the selector's.
func writePurge(w io.Writer, r purge.PurgeResult, tenant, saved string) {
	if len(r.Groups) > 0 {
		nameHeading, countHeading := groupHeadings(r)
		t := newTable(w, nameHeading, "TENANT", countHeading, "IN ARCHIVES", "FILES", "HELD", "PENDING")
		for _, g := range r.Groups {
			g = withLiveRows(g, r.Places, tenant)
			t.row(g.Channel, g.Tenant,
				number(g.Deleted), number(g.Archived), number(g.Files), number(g.Held), number(g.Pending))
		}
		t.end()
		fmt.Fprintln(w)
	}
	rows := erasedIn(r.Places, place.KindTable)
	elsewhere := erasedIn(r.Places, eraser.Kind)
	what := describeErased(r.Deleted-rows-elsewhere, r.ArchivedRows, r.Places)
	var unanswered int
	for _, answer := range r.Places {
		if answer.Kind == eraser.Kind {
			unanswered += answer.Pending
		}
	}
	if !r.Matched {
		fmt.Fprintf(w, "Nothing matched%s. Check the selector: values are compared exactly.\n",
			when(r.Unsearched > 0, " in what could be searched"))
	}
	if r.Preview {
		fmt.Fprintf(w, "Purge preview: %s would be deleted. Nothing was deleted: add --yes to do it.\n", what)
	} else {
		fmt.Fprintf(w, "Purged %s, and rewrote %s.\n", what, count(r.ArchivesRewritten, "archive"))
	}
	t := newTable(w)
	t.fact("Kept by a hold", nonzero(r.Held)+when(len(r.Holds) > 0, " (hold "+ranges(r.Holds)+")"))
	undelivered := r.Pending - unanswered
	t.fact("Not yet delivered", when(undelivered > 0, number(undelivered)+" (--include-pending erases these too)"))
	t.fact("Erasers yet to answer", when(unanswered > 0, number(unanswered)+" (asked again until they do)"))
	t.fact("Failed to delete", when(r.Failed > 0, number(r.Failed)+describeFailed(r.Places)))
	t.fact("Erasure pending", when(r.ErasurePending, "a replica is down, and still has its copy"))
	t.fact("Tenant", when(r.Closed, `closed: its later messages are refused until "ebb tenant reopen"`))
	t.fact("Tied to nobody", when(r.Untied > 0, number(r.Untied)+", which this purge cannot match: "+describeUntied(r.Places)))
	t.end()
	writeGaps(w, r.Gaps)
	writePlaces(w, r)
	if r.Receipt == nil {
		return
	}
	for _, copies := range r.Receipt.Unreachable {
		fmt.Fprintln(w, "Out of reach:", plain(copies))
	}
	fmt.Fprintf(w, "The purge is %scomplete. \"ebb receipt %d\" prints its receipt again.\n",
		when(!r.Complete, "NOT "), r.ReceiptID)
	if saved != "" {
		fmt.Fprintf(w, "The signed receipt is in %s.\n", plain(saved))
		return
	}
	fmt.Fprintln(w, "\nSigned receipt:")
	_ = json.NewEncoder(w).Encode(r.Receipt) // the writer keeps the error
}

// withLiveRows makes a table's group count only rows of the table itself as deleted. The table answers for all
// tenants at once, in the group of the selector's tenant, while its archived copies are grouped by their own.
func withLiveRows(g place.PurgeGroup, places []audit.Place, tenant string) place.PurgeGroup {
	i := slices.IndexFunc(places, func(p audit.Place) bool { return p.Kind == place.KindTable && p.Name == g.Channel })
	if i < 0 {
		return g
	}
	g.Deleted = 0
	if g.Tenant == tenant {
		g.Deleted = places[i].Erased
		g.Tenant = cmp.Or(tenant, "(any)")
	}
	return g
}

func groupHeadings(r purge.PurgeResult) (name, count string) {
	var names, tables []string
	for _, g := range r.Groups {
		names = append(names, g.Channel)
	}
	for _, answer := range r.Places {
		if answer.Kind == place.KindTable {
			tables = append(tables, answer.Name)
		}
	}
	return headings(names, tables)
}

// describeFailed names the places in which something could not be deleted, with their notes.
func describeFailed(places []audit.Place) (text string) {
	for _, p := range places {
		if p.Failed > 0 && len(p.Notes) > 0 {
			text += fmt.Sprintf(". In %s: %s", p.Name, strings.Join(p.Notes, "; "))
		}
	}
	return text
}

// describeUntied says where the things are that a selector cannot pick, whoever they are about, and why it cannot.
func describeUntied(places []audit.Place) string {
	var parts []string
	for _, p := range places {
		if p.Untied > 0 {
			parts = append(parts, untiedIn(p))
		}
	}
	return strings.Join(parts, "; ")
}

func untiedIn(p audit.Place) string {
	switch p.Kind {
	case place.KindTable:
		rows := count(p.Untied, "row") + " in the table " + p.Name
		for _, note := range p.Notes {
			if lack, found := strings.CutPrefix(note, place.LacksNote); found {
				return rows + ", which does not have " + lack
			}
		}
		return rows + " with no tenant"
	case place.KindFolder:
		return count(p.Untied, "file") + " in the folder " + p.Name + ", where only --tenant, given alone, and `tenantDirs` can pick a file"
	case place.KindLeftovers:
		return count(p.Untied, "message") + " in " + p.Name + " with no tenant"
	}
	return count(p.Untied, "stored message") + " with no tenant, or no content left to match by"
}

func writePlaces(w io.Writer, r purge.PurgeResult) {
	fmt.Fprintln(w)
	t := newTable(w, "PLACE", "KIND", either(r.Preview, "TO ERASE", "ERASED"), "HELD", "NOT SEARCHED", "TIED TO NOBODY")
	for _, p := range r.Places {
		t.row(p.Name, p.Kind, number(p.Erased), number(p.Held), number(p.Unsearched), number(p.Untied))
	}
	t.end()
	fmt.Fprintln(w)
	for _, b := range r.Backups {
		fmt.Fprintf(w, "Out of reach: %s from %s to %s, %s\n", count(b.Count, "backup"), stamp(b.First), stamp(b.Last),
			either(b.KeyID == "", "not encrypted", "under key "+plain(b.KeyID)))
	}
	for _, name := range r.Forgotten {
		fmt.Fprintln(w, "Given up for lost:", plain(name))
	}
}

func erasedIn(places []audit.Place, kinds ...string) (erased int) {
	for _, answer := range places {
		if slices.Contains(kinds, answer.Kind) {
			erased += answer.Erased
		}
	}
	return erased
}

// describeErased says all that a purge took. ids counts its messages and archived rows together, as a receipt does.
func describeErased(ids, archivedRows int, places []audit.Place) string {
	rows := erasedIn(places, place.KindTable)
	elsewhere := erasedIn(places, eraser.Kind)
	files := erasedIn(places, place.KindFolder, place.KindBucket, place.KindLeftovers)
	for _, answer := range places {
		files += answer.Files // those that a table's rows named
	}
	return count(ids-archivedRows, "message") +
		when(rows > 0, ", "+count(rows, "table row")) +
		when(archivedRows > 0, ", "+count(archivedRows, "archived row")) +
		when(elsewhere > 0, ", "+count(elsewhere, "item")+" in other systems") +
		when(files > 0, " and "+count(files, "file"))
}
