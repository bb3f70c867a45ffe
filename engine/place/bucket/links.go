package bucket

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"ebb/engine/connection/filesystem"
)

var (
	errLinkEscapes  = errors.New("a symbolic link in a file's path is absolute, or leads out of `dir`")
	errTooManyLinks = errors.New("a file's path has too many symbolic links")
)

// resolve returns the name without links of a file or folder. It follows the links that an os.Root does: those that
// are relative and stay inside the folder.
func (r remoteFiles) resolve(ctx context.Context, name string) (string, error) {
	const mostLinks = 8
	server, hasLinks := r.Server.(filesystem.Linked)
	if !hasLinks {
		return name, nil
	}
	resolved, links := ".", 0
	for rest := name; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := path.Join(resolved, part)
		if !fs.ValidPath(next) {
			return "", errLinkEscapes
		}
		if next == resolved || part == ".." {
			resolved = next
			continue
		}
		target, err := server.ReadLink(ctx, r.path(next))
		switch {
		case err != nil:
			return "", err
		case target == "":
			resolved = next
		case path.IsAbs(target):
			return "", errLinkEscapes
		case links == mostLinks:
			return "", errTooManyLinks
		default:
			links++
			rest = target + "/" + rest
		}
	}
	return resolved, nil
}

// resolveFolders resolves all but the last part of each name, since to remove a link leaves its target. It leaves out
// the files whose folder is not there.
func (r remoteFiles) resolveFolders(ctx context.Context, names []string) (resolved []string, err error) {
	if _, hasLinks := r.Server.(filesystem.Linked); !hasLinks {
		return names, nil
	}
	var group errgroup.Group
	group.SetLimit(atOnce)
	folders := map[string]*string{}
	for _, name := range names {
		folder := path.Dir(name)
		if folders[folder] != nil {
			continue
		}
		found := new(string)
		folders[folder] = found
		group.Go(func() (err error) {
			*found, err = r.resolve(ctx, folder)
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, name := range names {
		if folder := *folders[path.Dir(name)]; folder != "" {
			resolved = append(resolved, path.Join(folder, path.Base(name)))
		}
	}
	return resolved, nil
}
