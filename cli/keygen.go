package cli

import (
	"fmt"
	"io"
	"path/filepath"
	"time"

	"filippo.io/age"
	"github.com/spf13/cobra"

	"ebb/eventlog/disk"
)

func (a *app) keygen() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen FILE",
		Short: "Make a master key",
		Long: `Writes a new age identity to FILE, readable by you alone. A relative FILE is in the project, as it
is in ebb.yaml. To change keys, add it under encryption.keys, make it current, and run "ebb rekey".`,
		Example: "ebb keygen .ebb/next.key",
		Args:    takes(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			path := a.inProject(args[0])
			recipient, err := writeKey(path)
			if err != nil {
				return err
			}
			result := struct {
				File      string `json:"file"`
				Recipient string `json:"recipient"`
			}{path, recipient}
			return answer(a, result, func(w io.Writer) {
				fmt.Fprintf(w, "Wrote %s. Keep a copy somewhere safe: nothing sealed under it opens without it.\n", plain(path))
				fmt.Fprintln(w, "Public key:", recipient)
			})
		},
	}
}

// writeKey writes a new identity as age-keygen does, and returns its public key.
func writeKey(path string) (string, error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return "", err
	}
	if err := disk.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	f, err := createFile(path)
	if err != nil {
		return "", err
	}
	defer f.discard()
	recipient := identity.Recipient().String()
	created := time.Now().UTC().Format(time.RFC3339)
	if _, err := fmt.Fprintf(f, "# created: %s\n# public key: %s\n%s\n", created, recipient, identity); err != nil {
		return "", err
	}
	return recipient, f.keep()
}
