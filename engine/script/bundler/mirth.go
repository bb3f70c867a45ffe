package bundler

import (
	"encoding/json"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/evanw/esbuild/pkg/api"

	"ebb/engine/script/mirth"
)

// mirthFolder stands before the names of the files of ebb/mirth in a bundle.
const mirthFolder = "mirth/"

// mirthPlugin serves ebb/mirth, and gives each Mirth script to its importer as { file, code }.
func mirthPlugin(dir string) api.Plugin {
	return api.Plugin{Name: "mirth", Setup: func(build api.PluginBuild) {
		build.OnResolve(api.OnResolveOptions{Filter: `^ebb/mirth$`}, func(api.OnResolveArgs) (api.OnResolveResult, error) {
			return api.OnResolveResult{Path: mirthFolder + "channel.js", Namespace: ownNamespace}, nil
		})
		sibling := api.OnResolveOptions{Filter: `^\./`, Namespace: ownNamespace}
		build.OnResolve(sibling, func(args api.OnResolveArgs) (api.OnResolveResult, error) {
			if !strings.HasPrefix(args.Importer, mirthFolder) {
				return api.OnResolveResult{}, nil
			}
			return api.OnResolveResult{Path: path.Join(mirthFolder, args.Path), Namespace: ownNamespace}, nil
		})
		own := api.OnLoadOptions{Filter: "^" + mirthFolder, Namespace: ownNamespace}
		build.OnLoad(own, func(args api.OnLoadArgs) (api.OnLoadResult, error) {
			source, err := fs.ReadFile(mirth.Sources, "js/"+path.Base(args.Path))
			return api.OnLoadResult{Contents: new(string(source))}, err
		})
		scripts := api.OnLoadOptions{Filter: regexp.QuoteMeta(mirth.Suffix) + "$", Namespace: "file"}
		build.OnLoad(scripts, func(args api.OnLoadArgs) (api.OnLoadResult, error) {
			code, err := os.ReadFile(args.Path)
			if err != nil {
				return api.OnLoadResult{}, err
			}
			name, err := filepath.Rel(dir, args.Path)
			if err != nil {
				return api.OnLoadResult{}, err
			}
			script, err := json.Marshal(map[string]string{"file": name, "code": string(code)})
			return api.OnLoadResult{Contents: new("export default " + string(script))}, err
		})
	}}
}

func importsMirth(metafile string) bool {
	return strings.Contains(metafile, `"`+ownNamespace+":"+mirthFolder)
}
