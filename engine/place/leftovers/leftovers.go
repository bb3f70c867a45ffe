// Package leftovers is the place of the files that sources have set aside in processed/ and refused/.
package leftovers

import (
	"cmp"
	"os"
	"path"
	"slices"
	"time"

	"ebb/engine/config"
	"ebb/engine/connector/file"
	"ebb/engine/deletion"
	"ebb/engine/place"
	"ebb/engine/project"
	"ebb/projections"
	"ebb/retention"
)

// Leftovers is the files that sources have set aside in processed/ and refused/. They hold messages in the clear,
// so their channel's clocks, holds and purges apply to each message in them.
type Leftovers struct {
	Store    *projections.Store
	Settings *project.Tracker
	Deleter  *deletion.Deleter

	// clearedUntil is, for each folder, the time before which no file has a closed tenant's messages. Only sweeps use it.
	clearedUntil map[string]time.Time
}

// Rule is one such folder, with the clock that its files are on.
type Rule struct {
	file.Leftovers
	// Name is "CHANNEL/processed" or "CHANNEL/refused", unless an item of `folders:` names the folder.
	Name      string
	Channel   string
	Retention retention.Rule
	// Waits is set in a store that an earlier release wrote, until `ebb retention --accept`.
	Waits bool
}

// Period is how long the folder keeps a file, for a tenant with no period of its own.
func (r Rule) Period() retention.Period {
	if r.Refused {
		return cmp.Or(r.Retention.Failed, retention.Forever)
	}
	row := cmp.Or(r.Retention.Metadata, r.Retention.After, retention.Forever)
	if !r.Retention.Content.Finite() || row < r.Retention.Content {
		return row
	}
	return r.Retention.Content
}

func fileSourceOf(c *config.Channel) (source file.SourceSettings, ok bool) {
	if c.Source != nil {
		source, ok = c.Source.Settings.(file.SourceSettings)
	}
	return source, ok
}

func leftoversOf(c *config.Channel) []file.Leftovers {
	if source, ok := fileSourceOf(c); ok {
		return source.Leftovers()
	}
	return nil
}

// Rules returns the folders of every file source.
func Rules(p *project.Settings) (rules []Rule) {
	for _, c := range p.Channels {
		for _, folder := range leftoversOf(c) {
			r := Rule{Leftovers: folder, Name: c.Name + "/" + path.Base(folder.Dir), Channel: c.Name, Retention: c.Retention}
			r.Waits = slices.Contains(p.Waiting, leftoversWait(c.Name))
			for _, named := range p.Folders {
				if folder.Remote == nil && sameFolder(named.Dir, folder.Dir) {
					r.Name, r.Waits = named.Name, false
					r.Retention = retention.Rule{Metadata: named.After, Failed: named.After, Hold: c.Retention.Hold}
				}
			}
			rules = append(rules, r)
		}
	}
	return rules
}

func sameFolder(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return a == b || first != nil && second != nil && os.SameFile(first, second)
}

// OtherFolders returns the items of `folders:` but those that only set the period of a source's leftovers.
func OtherFolders(p *project.Settings) []retention.Folder {
	leftovers := Rules(p)
	return slices.DeleteFunc(p.LooseFolders(), func(f retention.Folder) bool {
		return slices.ContainsFunc(leftovers, func(r Rule) bool { return r.Name == f.Name })
	})
}

func init() { project.AddGuard(guardLeftovers) }

func leftoversWait(channel string) project.Waiting {
	return project.Waiting{
		Name: channel, Code: project.RuleWaiting,
		Change: "this release also deletes, on the channel's clocks, the files in processed/ and refused/",
	}
}

// guardLeftovers keeps an upgrade from deleting files that the earlier release kept for ever.
func guardLeftovers(p *config.Project, l *project.Ledger) {
	for _, c := range p.Channels {
		key, waits := "leftovers/"+c.Name, false
		if !l.Recorded(key, &waits) {
			expires := func(f file.Leftovers) bool { return wouldExpire(c, f) }
			waits = l.Predates(c.Name) && slices.ContainsFunc(leftoversOf(c), expires)
			if !waits {
				continue
			}
		}
		waits = waits && !l.Accepted(c.Name)
		l.Record(key, waits)
		if waits {
			l.Wait(leftoversWait(c.Name))
		}
	}
}

func wouldExpire(c *config.Channel, folder file.Leftovers) bool {
	entries, _ := os.ReadDir(folder.Dir)
	inUse := folder.Kept || len(entries) > 0
	return inUse || folder.Refused && c.Retention.Failed.Finite()
}

// Describe implements place.Place. A folder on another machine cannot be seen to be empty, so it counts only if files are kept there.
func (*Leftovers) Describe(p *project.Settings) (infos []place.Info) {
	for _, r := range Rules(p) {
		info := place.Info{Name: r.Channel + "/" + path.Base(r.Dir), Kind: place.KindLeftovers, Where: p.Where(r.Dir)}
		if r.Remote != nil {
			info.Kind, info.Where = place.KindRemoteLeftovers, r.String()
		}
		if r.Remote == nil || r.Kept {
			infos = append(infos, info)
		}
	}
	return infos
}
