package leftovers

import (
	"cmp"
	"context"

	"ebb/engine/place"
	"ebb/engine/project"
)

// reportSourceVersions counts as unsearched the old versions in the folders of sources in a bucket. A source removes
// the version that it takes, so these were replaced before it read them, or a lock or a missing right has kept them.
func reportSourceVersions(ctx context.Context, p *place.Purge, settings *project.Settings) {
	for _, c := range settings.Channels {
		source, ok := fileSourceOf(c)
		if !ok || cmp.Or(p.Query.Channel, c.Name) != c.Name {
			continue
		}
		name := c.Name + "/versions"
		switch count, err := source.OldVersions(ctx); {
		case err != nil:
			p.CannotSearch(name, place.KindLeftovers, 1,
				"the source's bucket could not be searched for old versions: "+err.Error())
		case count > 0:
			p.CannotSearch(name, place.KindLeftovers, count, "the source's bucket keeps old versions of files, which were replaced "+
				"before Ebb read them, or are locked, or need s3:DeleteObjectVersion; remove them there")
		}
	}
}
