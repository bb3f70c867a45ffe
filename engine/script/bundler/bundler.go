// Package bundler owns the use of esbuild. It joins a script and all that it imports, Ebb's own modules included, into
// one piece of JavaScript.
package bundler

import (
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/evanw/esbuild/pkg/api"

	"ebb/engine/format/formats"
)

//go:embed js
var ownSources embed.FS

// The globals through which a bundle and its runtime reach each other.
const (
	// ExportsName is where the bundle puts the script's exports.
	ExportsName = "__exports"
	// ModuleLoader is the function from which the module "ebb" gets each of its exports.
	ModuleLoader = "__module"
)

const (
	ownNamespace = "ebb-builtin"
	ebbFile      = "ebb.js" // made by ebbModule
)

// Modules maps an import, without its "node:", to the file of js/ that serves it.
type Modules map[string]string

// What each kind of script may import.
var (
	TransformModules = Modules{"ebb": ebbFile, "path": "path.js"}
	HookModules      = Modules{"ebb": ebbFile, "path": "path.js", "fs/promises": "fs.js"}
)

// Output is a bundled script.
type Output struct {
	Code      string
	SourceMap []byte
	Files     []string // the absolute path of the script and of every file it imports, sorted
	UsesMirth bool
}

// A Problem is a fault in a script, or in a file that it imports.
type Problem struct {
	File       string // relative to the script's folder
	Line       int    // 0 if the fault is in no line
	Text, Hint string
}

func (p *Problem) Error() string { return p.Text }

// IsBuiltIn reports whether a file that a source map names is one of Ebb's own.
func IsBuiltIn(file string) bool { return strings.HasPrefix(file, ownNamespace+":") }

// Build bundles the script at path. A fault in the script is a *Problem.
func Build(path string, offered Modules) (Output, error) {
	name := filepath.Base(path)
	path, err := filepath.Abs(path)
	if err != nil {
		return Output{}, err
	}
	if _, err := os.Stat(path); err != nil {
		return Output{}, &Problem{File: name, Text: err.Error(), Hint: "the path is relative to the file that names it"}
	}
	// esbuild names its inputs relative to the folder's real path.
	dir, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return Output{}, err
	}
	built := api.Build(api.BuildOptions{
		EntryPoints:    []string{"./" + name},
		AbsWorkingDir:  dir,
		Outfile:        "bundle.js",
		Bundle:         true,
		Format:         api.FormatIIFE,
		GlobalName:     ExportsName,
		Banner:         map[string]string{"js": `"use strict";`},
		Platform:       api.PlatformNeutral,
		MainFields:     []string{"module", "main"},
		Target:         api.ES2022,
		Supported:      map[string]bool{"async-generator": false, "for-await": false, "dynamic-import": false},
		TsconfigRaw:    "{}", // a tsconfig.json in some parent folder must not change what runs
		Sourcemap:      api.SourceMapExternal,
		SourcesContent: api.SourcesContentExclude,
		Metafile:       true,
		Plugins:        []api.Plugin{mirthPlugin(dir), {Name: ownNamespace, Setup: offered.serve}},
	})
	if len(built.Errors) > 0 {
		return Output{}, problemOf(name, built.Errors[0])
	}
	out := Output{UsesMirth: importsMirth(built.Metafile)}
	for _, file := range built.OutputFiles {
		switch filepath.Ext(file.Path) {
		case ".js":
			out.Code = string(file.Contents)
		case ".map":
			out.SourceMap = file.Contents
		}
	}
	out.Files, err = inputs(dir, built.Metafile)
	return out, err
}

func (m Modules) serve(build api.PluginBuild) {
	builtIn := api.OnResolveOptions{Filter: `^(ebb|node:.*|path|fs|fs/promises)$`}
	build.OnResolve(builtIn, func(args api.OnResolveArgs) (api.OnResolveResult, error) {
		file, ok := m[strings.TrimPrefix(args.Path, "node:")]
		if !ok {
			const hint = "scripts have node:path, and hooks also node:fs/promises"
			return api.OnResolveResult{}, fmt.Errorf("%q is not available: %s", args.Path, hint)
		}
		return api.OnResolveResult{Path: file, Namespace: ownNamespace}, nil
	})
	own := api.OnLoadOptions{Filter: ".", Namespace: ownNamespace}
	build.OnLoad(own, func(args api.OnLoadArgs) (api.OnLoadResult, error) {
		if args.Path == ebbFile {
			return api.OnLoadResult{Contents: new(ebbModule())}, nil
		}
		source, err := fs.ReadFile(ownSources, "js/"+args.Path)
		return api.OnLoadResult{Contents: new(string(source))}, err
	})
}

// ebbModule is the source of the module "ebb": time, and each format that has functions for scripts.
func ebbModule() string {
	var source strings.Builder
	export := func(name string) {
		fmt.Fprintf(&source, "export const %s = /* @__PURE__ */ %s(%[1]q);\n", name, ModuleLoader)
	}
	export("time")
	for _, f := range formats.All {
		if f.Functions != nil {
			export(f.Name)
		}
	}
	return source.String()
}

func problemOf(script string, message api.Message) *Problem {
	p := &Problem{File: script, Text: message.Text}
	if at := message.Location; at != nil {
		p.File, p.Line = at.File, at.Line
	}
	switch {
	case strings.HasPrefix(p.Text, "Could not resolve"):
		p.Hint = `import a local file by its relative path, and types with "import type"`
	case strings.HasPrefix(p.Text, "Top-level await"):
		p.Text = "await is used outside a function"
		p.Hint = "move it into the exported function"
	case strings.Contains(p.Text, `"\xff"`), strings.Contains(p.Text, `"\xfe"`):
		p.Hint = "save the file as UTF-8"
	}
	return p
}

func inputs(dir, metafile string) ([]string, error) {
	var meta struct{ Inputs map[string]struct{} }
	if err := json.Unmarshal([]byte(metafile), &meta); err != nil {
		return nil, fmt.Errorf("list the script's files: %w", err)
	}
	var files []string
	for name := range meta.Inputs {
		if !IsBuiltIn(name) {
			// An import with attributes is listed as `name with { … }`.
			name, _, _ = strings.Cut(name, " with { ")
			files = append(files, filepath.Join(dir, name))
		}
	}
	slices.Sort(files)
	return slices.Compact(files), nil
}
