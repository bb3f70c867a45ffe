package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ebb/engine/admin"
	"ebb/engine/status"
)

func (a *app) policy() *cobra.Command {
	var markdown bool
	var request status.PolicyRequest
	cmd := &cobra.Command{
		Use:   "policy",
		Short: `Answer "how long do you keep our data?"`,
		Long: "Gives each rule in force and where it is set, beside the oldest data that is really held, what is\n" +
			"overdue, and what retention does not reach.",
		Example: "ebb policy\nebb policy --markdown > retention-policy.md\nebb policy --tenant acme",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if markdown && a.json {
				return usage("--markdown and --json cannot be used together", "")
			}
			result, err := call(cmd.Context(), a, (*admin.Client).Policy, request)
			if err != nil {
				return err
			}
			write := writePolicyText
			if markdown {
				write = writePolicyMarkdown
			}
			return answer(a, result, func(w io.Writer) { write(w, result) })
		},
	}
	cmd.Flags().Var(once{&request.Tenant}, "tenant", "give the periods and data of this `TENANT` alone, archives included")
	cmd.Flags().BoolVar(&markdown, "markdown", false, "print Markdown, to hand to an auditor or a customer")
	return cmd
}

// A section is one part of the policy, in a form that both text and Markdown print.
type section struct {
	title string
	facts []fact
}

type fact struct{ label, value string }

func newSection(title string, facts ...fact) section {
	return section{title, slices.DeleteFunc(facts, func(f fact) bool { return f.value == "" })}
}

func policySections(p status.PolicyResult) (sections []section) {
	var stopped, waiting, outOfSight []fact
	for _, cause := range p.Stopped {
		stopped = append(stopped, fact{cmp.Or(cause.Channel, "Cause"), cause.Message})
	}
	if len(stopped) > 0 {
		sections = append(sections, newSection(deletionStopped, stopped...))
	}
	for _, change := range p.Waiting {
		waiting = append(waiting, fact{cmp.Or(change.Name, "The project"), change.Change})
	}
	if len(waiting) > 0 {
		sections = append(sections, newSection("Changes that wait for consent, and are not in force", waiting...))
	}
	for _, c := range p.Channels {
		if c.Table != nil {
			sections = append(sections, tableSection(p, c))
		} else {
			sections = append(sections, channelSection(p, c))
		}
	}
	for _, f := range p.Folders {
		sections = append(sections, newSection("Folder "+f.Name,
			fact{"Rule", "a file is kept " + keptFor(f.After.String()) + " after its last change"},
			fact{"Set in", f.SetIn},
			fact{"Folder", f.Dir + when(f.Connection != "", ", in "+f.Connection)},
			fact{"Not all counted", f.Error},
			fact{"Stored now", count(f.Files, "file")},
			fact{"Oldest", stamp(f.Oldest)},
			fact{"Overdue", number(f.Overdue)}))
	}
	if len(p.Untied) > 0 {
		sections = append(sections, newSection("Not counted", fact{"These name no tenant", strings.Join(p.Untied, ", ")}))
	}
	if f := p.Archive; f != nil {
		sections = append(sections, newSection("Archives",
			fact{"Rule", "an archive is kept " + keptFor(f.Keep.String())},
			fact{"Set in", f.SetIn},
			fact{"Folder", f.Dir},
			fact{"Stored now", count(f.Files, "archive")},
			fact{"Missing", nonzero(f.Missing)},
			fact{"Could not be searched", nonzero(f.Unsearched)},
			fact{"Oldest", stamp(f.Oldest)}))
	}
	for _, problem := range p.OutOfSight {
		outOfSight = append(outOfSight, fact{problem.File, problem.Message})
	}
	if len(outOfSight) > 0 {
		sections = append(sections, newSection("Out of sight, so nothing expires there", outOfSight...))
	}
	return append(sections, auditSection(p), enforcementSection(p))
}

func channelSection(p status.PolicyResult, c status.ChannelPolicy) section {
	referrers := strings.Join(c.ReferencedBy, " or ")
	lifetime := describeLifetime(c, "")
	notDone := fmt.Sprintf(" (%d pending, %d failed)", c.Counts.Pending, c.Counts.Failed)
	return newSection("Channel "+c.Name+when(c.Removed, " (no longer in the project)"),
		fact{"Rule", c.Summary},
		fact{"Set in", describeOrigins(c.SetIn)},
		fact{"Content", when(c.Storage != "keep", c.Storage)},
		fact{"Kept longer", when(referrers != "", "while a record of "+referrers+" refers to it")},
		fact{"Afterwards", describeAfterwards(p)},
		fact{"In all", when(p.Archive != nil && c.Lifetime != 0, "a done message is kept "+lifetime)},
		fact{"Stored now", count(c.Counts.Total(), "message") + when(c.Counts.Pending+c.Counts.Failed > 0, notDone)},
		fact{"In archives", when(p.Tenant != "" && p.Archive != nil, count(c.Archived, "message"))},
		fact{"Oldest", stamp(c.Oldest)},
		fact{"Oldest content", when(!c.OldestContent.Equal(c.Oldest), cmp.Or(stamp(c.OldestContent), "none"))},
		fact{"Overdue", describeOverdue(c)},
		fact{"Kept by a hold", nonzero(c.Held)})
}

func tableSection(p status.PolicyResult, c status.ChannelPolicy) section {
	counted := c.Table.Error == ""
	referrers := strings.Join(c.ReferencedBy, " or ")
	lifetime := describeLifetime(c, ", unless it is held or another row names it")
	return newSection("Table "+c.Name,
		fact{"Rule", c.Summary},
		fact{"In force", when(c.Table.Waiting, "no: nothing is deleted until `ebb retention --accept`")},
		fact{"Set in", describeOrigins(c.SetIn)},
		fact{"Table", c.Table.Table + ", in " + c.Table.Connection},
		fact{"Kept longer", when(referrers != "", "while a row of "+referrers+" names it")},
		fact{"Afterwards", describeAfterwards(p)},
		fact{"In all", when(p.Archive != nil && c.Lifetime != 0, "a row is kept "+lifetime)},
		fact{"Not counted", c.Table.Error},
		fact{"Stored now", when(counted, count(c.Counts.Total(), "row"))},
		fact{"In archives", when(p.Tenant != "" && p.Archive != nil, count(c.Archived, "row"))},
		fact{"Oldest", stamp(c.Oldest)},
		fact{"Overdue", when(counted, describeOverdue(c))},
		fact{"Kept by a hold", nonzero(c.Held)},
		fact{"Kept by other rows", when(c.Table.Referenced > 0, number(c.Table.Referenced)+" more past their period, not counted as overdue")},
		fact{"Kept, with no time", nonzero(c.Table.Unreadable)})
}

func auditSection(p status.PolicyResult) section {
	return newSection("Audit log",
		fact{"Rule", "an entry is kept " + keptFor(p.Audit.Keep.String())},
		fact{"Set in", p.Audit.SetIn},
		fact{"Stored now", count(p.Audit.Entries, "entry")},
		fact{"Oldest", stamp(p.Audit.Oldest)})
}

func enforcementSection(p status.PolicyResult) section {
	inRecords := when(p.HeldRecords > 0, ", of which "+number(p.HeldRecords)+" in a record's hold field")
	return newSection("Enforcement",
		fact{"Sweep", "every " + p.Interval.String() + " while the engine runs"},
		fact{"Last sweep", cmp.Or(stamp(p.LastSweep), "none yet")},
		fact{"Last good sweep", when(!p.LastGoodSweep.Equal(p.LastSweep), cmp.Or(stamp(p.LastGoodSweep), "none yet"))},
		fact{"Holds in force", number(p.Holds) + inRecords})
}

func describeAfterwards(p status.PolicyResult) string {
	if p.Archive == nil {
		return "no copy is kept"
	}
	return "an archive keeps a copy " + keptFor(p.Archive.Keep.String())
}

// describeLifetime gives no upper bound for a period that counts from a field, whose time can be any.
func describeLifetime(c status.ChannelPolicy, unless string) string {
	switch {
	case !c.Lifetime.Finite():
		return "forever"
	case c.Rule.Field != "":
		return fmt.Sprintf("until %s after the time in its field %s, counting its archive; "+
			"a hold, a reference or a late sweep makes that longer",
			c.Lifetime, c.Rule.Field)
	}
	return keptFor(c.Lifetime.String()) + " at most" + unless
}

func describeOverdue(c status.ChannelPolicy) string {
	return number(c.Overdue) + when(!c.OldestOverdue.IsZero(), ", since "+stamp(c.OldestOverdue))
}

func keptFor(period string) string {
	if period == "" || period == "forever" {
		return "forever"
	}
	return "for " + period
}

// describeOrigins names each place once, with the settings made there.
func describeOrigins(setIn map[string]string) string {
	byPlace := map[string][]string{}
	for _, setting := range slices.Sorted(maps.Keys(setIn)) {
		if place := setIn[setting]; place != "" {
			byPlace[place] = append(byPlace[place], setting)
		}
	}
	var places []string
	for _, place := range slices.Sorted(maps.Keys(byPlace)) {
		places = append(places, place+" ("+strings.Join(byPlace[place], ", ")+")")
	}
	return strings.Join(places, "; ")
}

const notReached = "What retention does not reach"

func writePolicyText(w io.Writer, p status.PolicyResult) {
	fmt.Fprintf(w, "Retention policy%s, as of %s\n", when(p.Tenant != "", " for "+plain(p.Tenant)), stamp(p.At))
	for _, s := range policySections(p) {
		fmt.Fprintf(w, "\n%s\n", plain(s.title))
		t := newTable(w)
		for _, f := range s.facts {
			t.fact("  "+f.label, f.value)
		}
		t.end()
	}
	fmt.Fprintf(w, "\n%s\n", notReached)
	for _, place := range p.NotReached {
		fmt.Fprintln(w, "  -", plain(place))
	}
}

func writePolicyMarkdown(w io.Writer, p status.PolicyResult) {
	fmt.Fprintf(w, "# Retention policy%s\n\nThe rules in force and the data really held, as of %s.\n",
		when(p.Tenant != "", " for "+markdownText(p.Tenant)), stamp(p.At))
	for _, s := range policySections(p) {
		fmt.Fprintf(w, "\n## %s\n\n| | |\n|---|---|\n", markdownText(s.title))
		for _, f := range s.facts {
			fmt.Fprintf(w, "| %s | %s |\n", markdownText(f.label), markdownText(f.value))
		}
	}
	fmt.Fprintf(w, "\n## %s\n\n", notReached)
	for _, place := range p.NotReached {
		fmt.Fprintln(w, "-", markdownText(place))
	}
}

// markdownText keeps a name or a path from being read as markup.
func markdownText(s string) string {
	var b strings.Builder
	for _, r := range plain(s) {
		if strings.ContainsRune("\\`*_[]<>|&~#", r) {
			b.WriteByte('\\')
		}
		b.WriteRune(r)
	}
	return b.String()
}
