package cli

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "write docs/commands.md from the commands")

const referenceHead = `# Commands

Generated from the commands' own help by ~go test ./cli -run Reference -update~.

Every command takes ~-C DIR~, the project's folder, and ~--json~. A command asks the running engine over the socket
~.ebb/ebb.sock~; when none runs it opens the store itself, waiting up to 30 s for another command to finish with it.
~start~, ~restore~ and ~salvage~ refuse to run beside an engine.

Results go to stdout. Logs, progress and errors go to stderr, an error as ~error: ...~ and then ~hint: ...~. With
~--json~, logs are JSON, and a command that fails before it has a result prints
~{"error": {"kind", "code", "message", "hint"}}~ on stdout, with ~file~ and ~line~ when it found a fault in the
project's files. Times are UTC. A path starts from the folder you are in, except for ~init~, ~keygen~ and ~demo~,
where it starts from ~-C~. A flag with an empty value is refused, so an unset shell variable cannot widen a purge.

| Exit code | Meaning |
|---|---|
| 0 | done |
| 1 | failed or refused, or done only in part |
| 2 | a mistake on the command line |
| 3 | a fault in the project's files |
| 4 | not found |
`

// leaves lists the commands that do something, in the order of the help.
func leaves(cmd *cobra.Command) (all []*cobra.Command) {
	for _, sub := range cmd.Commands() {
		if !sub.HasSubCommands() || sub.HasLocalFlags() {
			all = append(all, sub)
		}
		all = append(all, leaves(sub)...)
	}
	return all
}

func reference() string {
	var index, pages strings.Builder
	for _, cmd := range leaves(new(app).root()) {
		path := cmd.CommandPath()
		fmt.Fprintf(&index, "| [~%s~](#%s) | %s |\n", strings.TrimPrefix(path, "ebb "), strings.ReplaceAll(path, " ", "-"), cmd.Short)
		fmt.Fprintf(&pages, "\n## %s\n\n~%s %s~\n\n%s.\n", path, cmd.Parent().CommandPath(), cmd.Use, cmd.Short)
		if long := cmp.Or(cmd.Long, when(cmd.Parent().HasParent(), cmd.Parent().Long)); long != "" && (cmd.Long != "" || !cmd.Parent().HasLocalFlags()) {
			fmt.Fprintf(&pages, "\n%s\n", long)
		}
		head := "\n| Flag | |\n|---|---|\n"
		cmd.NonInheritedFlags().VisitAll(func(f *pflag.Flag) {
			if f.Hidden {
				return
			}
			value, text := pflag.UnquoteUsage(f)
			usual := when(value != "" && f.DefValue != "" && f.DefValue != "0", " (default "+f.DefValue+")")
			fmt.Fprintf(&pages, "%s| ~%s~ | %s%s |\n", head, strings.TrimSpace("--"+f.Name+" "+value), text, usual)
			head = ""
		})
		fmt.Fprintf(&pages, "\n~~~sh%s\n~~~\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
	}
	return strings.NewReplacer("~/", "~/", "~", "`").Replace(referenceHead + "\n| Command | |\n|---|---|\n" + index.String() + pages.String())
}

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../docs/commands.md"
	if *update {
		if err := os.WriteFile(path, []byte(reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if page, err := os.ReadFile(path); err != nil || string(page) != reference() {
		t.Errorf("%s is out of date (%v): run go test ./cli -run Reference -update", path, err)
	}
}

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	for _, cmd := range leaves(new(app).root()) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
		for line := range strings.Lines(cmd.Example) {
			_, words, _ := strings.Cut(line, "ebb ")
			words, _, _ = strings.Cut(words, " > ")
			args := regexp.MustCompile(`"[^"]*"|\S+`).FindAllString(words, -1)
			found, rest, err := new(app).root().Find(args)
			if err == nil {
				err = cmp.Or(found.ParseFlags(rest), found.ValidateArgs(found.Flags().Args()))
			}
			if err != nil {
				t.Errorf("%s: %v", line, err)
			}
		}
	}
}
