package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

func (a *app) completion() *cobra.Command {
	return &cobra.Command{
		Use:       "completion bash|zsh|fish",
		Short:     "Print a completion script for a shell",
		Example:   "source <(ebb completion bash)\nebb completion fish > ~/.config/fish/completions/ebb.fish",
		Args:      takes(1, 1),
		ValidArgs: []string{"bash", "zsh", "fish"},
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "bash":
				return cmd.Root().GenBashCompletionV2(a.stdout, true)
			case "zsh":
				return cmd.Root().GenZshCompletion(a.stdout)
			case "fish":
				return cmd.Root().GenFishCompletion(a.stdout, true)
			}
			return usage(fmt.Sprintf("there is no completion for %q", args[0]), "use bash, zsh or fish")
		},
	}
}

// channelNames completes from the folders, so that a Tab opens no store.
func (a *app) channelNames(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	entries, _ := os.ReadDir(a.inProject("channels"))
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) channelFlag(cmd *cobra.Command, channel *string) {
	cmd.Flags().Var(once{channel}, "channel", "only the channel with this `NAME`")
	_ = cmd.RegisterFlagCompletionFunc("channel", a.channelNames)
}
