package cli

import (
	"archive/zip"
	"context"
	"crypto/ed25519"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"ebb/engine/admin"
	"ebb/engine/auditlog"
	"ebb/engine/export"
	"ebb/engine/place"
	"ebb/engine/place/eraser"
)

type exportResult struct {
	File     string                `json:"file"`
	Complete bool                  `json:"complete"`
	Places   []place.ExportedPlace `json:"places"`
}

func (a *app) export() *cobra.Command {
	var request export.Request
	var path string
	cmd := &cobra.Command{
		Use:   "export SELECTOR --reason TEXT --out FILE",
		Short: "Write all that every place holds on a patient or a tenant",
		Long: `FILE is a zip with a signed manifest, which "ebb audit verify --file" checks. It is not encrypted, and is
readable by you alone. Exits 1 if a place that Ebb can read was not searched.
` + selectorForms,
		Example: "ebb export --where mrn=TEST-1001 --reason \"request 311\" --out request-311.zip",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if path == "" {
				return usage("the export needs a file", "add --out FILE.zip")
			}
			file, err := createFile(path)
			if err != nil {
				return err
			}
			defer file.discard()
			_, err = a.download(cmd.Context(), "export", file, func(c *admin.Client, ctx context.Context, w io.Writer) error {
				return c.Export(ctx, request, w)
			})
			if err != nil {
				return err
			}
			manifest, err := readExport(file.Name(), nil)
			if err != nil {
				return fmt.Errorf("the export did not arrive whole: %w", err)
			}
			if err := file.keep(); err != nil {
				return err
			}
			result := exportResult{path, manifest.Complete, manifest.Places}
			missed := slices.ContainsFunc(result.Places, func(p place.ExportedPlace) bool {
				return p.Unsearched > 0 && p.Kind != eraser.Kind
			})
			if err := answer(a, result, result.writeText); err != nil || !missed {
				return err
			}
			return refusal("export-incomplete", "some places were not searched", "deal with each, and export again")
		},
	}
	a.selectorFlags(cmd, &request.Selector)
	reasonFlag(cmd, &request.Reason)
	cmd.Flags().StringVar(&path, "out", "", "write the zip to this new `FILE`")
	return cmd
}

func (r exportResult) writeText(w io.Writer) {
	t := newTable(w, "PLACE", "KIND", "FOUND", "NOT SEARCHED")
	for _, p := range r.Places {
		t.row(p.Name, p.Kind, number(p.Found), number(p.Unsearched))
	}
	t.end()
	for _, p := range r.Places {
		for _, note := range p.Notes {
			fmt.Fprintf(w, "%s: %s\n", p.Name, plain(note))
		}
	}
	fmt.Fprintf(w, "Wrote %s. The export is %scomplete.\n", plain(r.File), when(!r.Complete, "NOT "))
}

func readExport(path string, key ed25519.PublicKey) (export.Manifest, error) {
	file, err := zip.OpenReader(path)
	if err != nil {
		return export.Manifest{}, err
	}
	defer file.Close()
	return export.Read(&file.Reader, key)
}

// isZip leaves the file's position where it is. For a pipe it reads nothing, and is false.
func isZip(file *os.File) bool {
	start := make([]byte, 4)
	_, err := file.ReadAt(start, 0)
	return err == nil && string(start) == "PK\x03\x04"
}

func verifyExport(path string, key ed25519.PublicKey) (auditlog.AuditVerifyResult, error) {
	manifest, err := readExport(path, key)
	if err != nil {
		return auditlog.AuditVerifyResult{}, refusal("export-altered", "the export does not verify: "+err.Error(),
			"ask for another copy")
	}
	return auditlog.AuditVerifyResult{OK: true, ExportedFiles: new(len(manifest.Files))}, nil
}
