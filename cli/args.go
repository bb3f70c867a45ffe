package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const anyNumber = -1

// takes checks the number of arguments, and shows the command's form when it is wrong.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		form := cmd.Parent().CommandPath() + " " + cmd.Use
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing: %s", form)
		case most != anyNumber && len(args) > most && cmd.HasSubCommands():
			return fmt.Errorf("unknown command %q for %q", args[0], cmd.CommandPath())
		case most != anyNumber && len(args) > most:
			return fmt.Errorf("unexpected argument %q: %s", args[most], form)
		}
		return nil
	}
}

// group makes a command that does nothing but hold others.
func group(cmd *cobra.Command, subcommands ...*cobra.Command) *cobra.Command {
	names := make([]string, len(subcommands))
	for i, sub := range subcommands {
		names[i] = sub.Name()
	}
	cmd.Args = takes(0, 0)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return usage(fmt.Sprintf("%s needs one of: %s", cmd.CommandPath(), strings.Join(names, ", ")), "")
	}
	cmd.AddCommand(subcommands...)
	return cmd
}

// refuseEmptyFlags stops `--tenant "$UNSET"` from widening a search, or a purge, to every tenant.
func refuseEmptyFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if f.Value.String() == "" {
			err = usage(fmt.Sprintf("--%s is empty", f.Name), "give it a value, or leave it out")
		}
	})
	return err
}

// once is a text flag that refuses a second value, where dropping the first would change what is selected.
type once struct{ text *string }

func (o once) String() string { return *o.text }
func (o once) Type() string   { return "string" }
func (o once) Set(text string) error {
	if *o.text != "" {
		return errRepeated
	}
	*o.text = text
	return nil
}

var errRepeated = errors.New("it can be given only once")

// idFlag is a flag that names a message or an entry.
type idFlag struct{ id *uint64 }

func (f idFlag) String() string { return nonzero(*f.id) }
func (f idFlag) Type() string   { return "id" }
func (f idFlag) Set(text string) (err error) {
	if *f.id != 0 {
		return errRepeated
	}
	*f.id, err = parseID(text)
	return err
}

// parseID reads base 10 only: to pflag's own integers, 010 is 8.
func parseID(text string) (uint64, error) {
	id, err := strconv.ParseUint(text, 10, 64)
	if err != nil || id == 0 {
		return 0, usage(fmt.Sprintf("%q is not an id: ids are whole numbers from 1", text), "")
	}
	return id, nil
}

func parseIDs(args []string) (ids []uint64, err error) {
	ids = make([]uint64, len(args))
	for i, arg := range args {
		if ids[i], err = parseID(arg); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// completeFrom makes the shell complete a flag from a fixed list.
func completeFrom(cmd *cobra.Command, flag string, values ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}
