package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"ebb/engine/config"
	"ebb/engine/fault"
)

func usage(message, hint string) error {
	return &fault.Error{Kind: fault.Usage, Code: "usage", Message: message, Hint: hint}
}

func refusal(code, message, hint string) error {
	return &fault.Error{Kind: fault.Refused, Code: code, Message: message, Hint: hint}
}

// mistyped turns one of cobra's errors, with any suggestion in it, into an error and a hint.
func mistyped(err error) error {
	message, suggestions, found := strings.Cut(err.Error(), "\n\nDid you mean this?")
	return usage(message, when(found, "did you mean "+strings.Join(strings.Fields(suggestions), " or ")+"?"))
}

// report prints the error and returns the exit code.
func (a *app) report(err error, cmd *cobra.Command) int {
	var object struct {
		Error struct {
			*fault.Error
			File string `json:"file,omitempty"`
			Line int    `json:"line,omitempty"`
		} `json:"error"`
	}
	e := fault.From(err)
	if e.Kind == fault.Usage && e.Hint == "" {
		e.Hint = "see " + cmd.CommandPath() + " --help"
	}
	object.Error.Error = e
	if inFile, ok := errors.AsType[*config.Error](err); ok {
		object.Error.File, object.Error.Line = inFile.File, inFile.Line
	}
	if a.json && !a.answered {
		_ = json.NewEncoder(a.stdout).Encode(object) // stderr has it too
		_ = a.stdout.Flush()
	}
	// A script looks for the code of a refusal, such as content-dropped.
	coded := e.Kind == fault.Refused || e.Kind == fault.Config
	a.note("error", e.Message+when(coded && !strings.Contains(e.Message, e.Code), " ("+e.Code+")"))
	if e.Hint != "" {
		a.note("hint", e.Hint)
	}
	return e.ExitCode()
}

// note prints to stderr. Later lines are indented, so that none can pass for a note of its own.
func (a *app) note(label, text string) {
	first, rest, _ := strings.Cut(text, "\n")
	fmt.Fprintf(a.stderr, "%s: %s\n", label, plain(first))
	writeBlock(a.stderr, "  ", rest)
}
