package deletion

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// A change feed for a token with `tenants` must tell that tenant's deletions from the others', after the rows have gone.
// So a deletion names its owners, but only those that some token is kept to.

// ownerTag stands for a tenant in one deletion. It cannot be matched with the tenant's tag in any other.
func (d *Deleter) ownerTag(tenant string, firstID uint64) []byte {
	tag := d.Log.Root.Audit.Tag("owner", tenant, fmt.Sprint(firstID))
	return tag[:]
}

func (d *Deleter) ownersOf(rows []*projections.Row) (owners []event.Owner) {
	var tenants []string
	for _, token := range d.Settings.Current().Admin.Tokens {
		tenants = append(tenants, token.Tenants...)
	}
	if len(tenants) == 0 {
		return nil
	}
	names := map[keys.Tag]string{}
	for _, tenant := range tenants {
		names[d.Store.TenantTag(tenant)] = tenant
	}
	ids := map[string][]uint64{}
	for _, row := range rows {
		if tenant := names[row.Tenant]; tenant != "" {
			ids[tenant] = append(ids[tenant], row.ID)
		}
	}
	for tenant, own := range ids {
		owners = append(owners, event.Owner{Tag: d.ownerTag(tenant, own[0]), IDs: own})
	}
	// An order by name would say something of the names.
	slices.SortFunc(owners, func(a, b event.Owner) int { return cmp.Compare(a.IDs[0], b.IDs[0]) })
	return owners
}

// OwnedBy returns the ids in a deletion that were of some tenants.
func (d *Deleter) OwnedBy(deleted *event.Deleted, tenants []string) (ids []uint64) {
	for _, owner := range deleted.Owners {
		isOwner := func(tenant string) bool { return bytes.Equal(owner.Tag, d.ownerTag(tenant, owner.IDs[0])) }
		if slices.ContainsFunc(tenants, isOwner) {
			ids = append(ids, owner.IDs...)
		}
	}
	return ids
}
