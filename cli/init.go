package cli

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ebb/engine/config"
	"ebb/engine/connection/database"
	"ebb/engine/script"
	"ebb/eventlog/disk"
)

//go:embed templates
var templateFiles embed.FS

const (
	projectFile = "ebb.yaml"
	keyFile     = ".ebb/dev.key"
	ignoreFile  = ".gitignore"
)

// A template is a folder under templates/, laid over templates/base.
type template struct {
	folders []string // empty ones, which cannot be embedded
	next    []string // commands to suggest
	// database, if set, is a NAME.sql of the template, from which NAME.db is made.
	database string
}

var templates = map[string]template{
	"hl7": {
		folders: []string{"data/adt-to-lab/in", "data/adt-to-lab/out"},
		next:    []string{"cp samples/admit.hl7 data/adt-to-lab/in/", "ebb start --once", "ebb messages"},
	},
	"hospital": {
		folders: []string{"data/charges/in", "data/charges/out", "data/reports"},
		next:    []string{"ebb test", "ebb start"},
	},
	"app-data": {
		folders: []string{"cache"},
		next: []string{
			"ebb send documents samples/documents.ndjson", "ebb send sessions samples/sessions.ndjson", "ebb policy",
		},
	},
	"database": {
		database: "app",
		next: []string{
			"ebb validate --connect", "ebb retention --accept --dry-run", "ebb retention --accept", "ebb policy",
		},
	},
}

type initResult struct {
	Dir      string   `json:"dir"`
	Template string   `json:"template"`
	Created  []string `json:"created"`
	Kept     []string `json:"kept"`
	Next     []string `json:"next"`
}

func (a *app) init() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a working project",
		Long: `Writes a project with a new key, samples, and the types and schemas that editors use. The hl7
template has one channel from folder to folder; app-data has five classes of JSON records and a cache;
hospital has five interfaces: ADT, results to FHIR, a query, validated orders and nightly charges;
database applies retention to the tables of a SQLite file with made-up rows.
A folder that already has an ebb.yaml is refused. Any other file that is there is kept as it is.`,
		Example: "ebb init my-project\nebb init my-app --template app-data",
		Args:    takes(0, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir := a.dir
			if len(args) == 1 {
				dir = a.inProject(args[0])
			}
			result, err := initProject(dir, name)
			if err != nil {
				return err
			}
			return answer(a, result, result.writeText)
		},
	}
	cmd.Flags().StringVar(&name, "template", "hl7", "the `KIND` of project: hl7, hospital, app-data or database")
	completeFrom(cmd, "template", "hl7", "hospital", "app-data", "database")
	return cmd
}

func initProject(dir, name string) (initResult, error) {
	t, ok := templates[name]
	if !ok {
		return initResult{}, usage(fmt.Sprintf("there is no template %q", name),
			"use --template hl7, hospital, app-data or database")
	}
	if _, err := os.Lstat(filepath.Join(dir, projectFile)); err == nil {
		return initResult{}, refusal("exists", filepath.Join(dir, projectFile)+" already exists",
			"nothing was changed; name a new folder: ebb init DIR")
	}
	result := initResult{Dir: dir, Template: name, Next: t.next}
	if filepath.Clean(dir) != "." {
		result.Next = append([]string{"cd " + shellWord(dir)}, t.next...)
	}
	files, err := projectFiles(name)
	if err != nil {
		return result, err
	}
	if t.database != "" {
		if files[t.database+".db"], err = sqliteFile(string(files[t.database+".sql"])); err != nil {
			return result, err
		}
	}
	for _, folder := range t.folders {
		if err := os.MkdirAll(filepath.Join(dir, folder), 0o750); err != nil {
			return result, err
		}
	}
	result.Created, result.Kept, err = writeProject(dir, files)
	return result, err
}

// sqliteFile returns the bytes of a database that a script has filled.
func sqliteFile(script string) ([]byte, error) {
	file, err := os.CreateTemp("", "ebb-*.db")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	db, err := database.Settings{Dialect: database.SQLite, File: file.Name()}.Open()
	if err != nil {
		return nil, err
	}
	_, err = db.Exec(context.Background(), script)
	if err = errors.Join(err, db.Close()); err != nil {
		return nil, err
	}
	return io.ReadAll(file)
}

func (r initResult) writeText(w io.Writer) {
	fmt.Fprintf(w, "Wrote the %s project in %s:\n", r.Template, plain(r.Dir))
	for _, path := range r.Created {
		fmt.Fprintln(w, " ", path)
	}
	for _, path := range r.Kept {
		advice := when(path == ignoreFile, ": add .ebb/ to it, or the key can be committed")
		fmt.Fprintf(w, "  %s was there, and is kept as it is%s\n", path, advice)
	}
	fmt.Fprintf(w, "\nBack up %s: nothing stored can be read without it.\n", keyFile)
	fmt.Fprintf(w, "\nNext:\n  %s\n", strings.Join(r.Next, "\n  "))
}

// projectFiles gives a project's files by path. A later layer replaces an earlier one's.
func projectFiles(layers ...string) (map[string][]byte, error) {
	files := map[string][]byte{
		"ebb.d.ts":                    []byte(script.Types),
		"schemas/ebb.schema.json":     config.ProjectSchema(),
		"schemas/channel.schema.json": config.ChannelSchema(),
	}
	for _, layer := range append([]string{"base"}, layers...) {
		root := "templates/" + layer
		err := fs.WalkDir(templateFiles, root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			name := strings.TrimPrefix(path, root+"/")
			if "."+name == ignoreFile { // under its real name it would act on Ebb's own repository
				name = ignoreFile
			}
			files[name], err = templateFiles.ReadFile(path)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// writeProject writes the key and each file that is not there yet. ebb.yaml
// goes last, so that an init which was cut short can be run again.
func writeProject(dir string, files map[string][]byte) (created, kept []string, err error) {
	paths := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(path string) bool { return path == projectFile })
	for _, path := range append(paths, keyFile, projectFile) {
		target := filepath.Join(dir, path)
		if _, err = os.Lstat(target); err == nil {
			kept = append(kept, path)
			continue
		}
		if path == keyFile {
			_, err = writeKey(target)
		} else {
			err = disk.WriteNew(target, files[path], 0o644)
		}
		if err != nil {
			return nil, nil, err
		}
		created = append(created, path)
	}
	return created, kept, nil
}
