package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ebb/engine"
	"ebb/engine/connection"
)

type validChannel struct {
	Name         string   `json:"name"`
	Format       string   `json:"format"`
	Source       string   `json:"source"`
	Destinations []string `json:"destinations"`
	Retention    string   `json:"retention"`
}

type validateResult struct {
	OK          bool               `json:"ok"`
	Channels    []validChannel     `json:"channels"`
	Warnings    []string           `json:"warnings"`
	Connections []connection.Trial `json:"connections,omitempty"`

	faults []string // that plain validate stops at, and that a trial helps to mend
}

func (a *app) validate() *cobra.Command {
	var connect bool
	cmd := &cobra.Command{
		Use:     "validate",
		Short:   "Check the project's files, keys and scripts",
		Long:    "Loads everything that start would, and touches no data. A fault is exit 3, with its file and line.",
		Example: "ebb validate\nebb validate --connect",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			project, err := engine.Validate(a.dir)
			if err != nil {
				return err
			}
			if len(project.Unset) > 0 && !connect {
				return project.Unset[0]
			}
			var result validateResult
			for _, fault := range project.Unset {
				result.faults = append(result.faults, fault.Error())
			}
			for _, w := range project.Warnings {
				warning := w.Error() + "; " + w.Hint
				result.Warnings = append(result.Warnings, warning)
				a.note("warning", warning)
			}
			for _, c := range project.Channels {
				valid := validChannel{
					Name: c.Name, Format: c.Format, Source: c.Source.String(), Retention: c.Retention.String(),
				}
				for _, d := range c.Destinations {
					valid.Destinations = append(valid.Destinations, d.Name)
				}
				result.Channels = append(result.Channels, valid)
			}
			if connect {
				result.Connections = engine.TryConnections(cmd.Context(), project)
			}
			failed := slices.ContainsFunc(result.Connections, func(t connection.Trial) bool { return !t.OK })
			result.OK = !failed && len(result.faults) == 0
			if err := answer(a, result, result.writeText); err != nil || result.OK {
				return err
			}
			return refusal("connection-failed", "not everything that the project names can be used",
				"mend what is listed, and try again")
		},
	}
	cmd.Flags().BoolVar(&connect, "connect", false, "also try each connection, statement and table; exit 1 if any fails")
	return cmd
}

func (r validateResult) writeText(w io.Writer) {
	if len(r.faults) > 0 {
		fmt.Fprintf(w, "The project is not valid yet: %s.\n", plain(strings.Join(r.faults, "; ")))
	} else {
		fmt.Fprintf(w, "The project is valid, with %s.\n", count(len(r.Channels), "channel"))
	}
	t := newTable(w, "CHANNEL", "FORMAT", "SOURCE", "DESTINATIONS", "RETENTION")
	for _, c := range r.Channels {
		t.row(c.Name, c.Format, c.Source, strings.Join(c.Destinations, ", "), c.Retention)
	}
	t.end()
	writeTrials(w, r.Connections)
}

func writeTrials(w io.Writer, trials []connection.Trial) {
	for _, t := range trials {
		fmt.Fprintf(w, "%s %s: %s\n", t.Kind, plain(t.Name), plain(cmp.Or(t.Error, "ok")))
		for _, warning := range t.Warnings {
			fmt.Fprintf(w, "  warning: %s\n", plain(warning))
		}
	}
}
