package projections

import (
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"ebb/eventlog/keys"
	"ebb/retention"
)

// tenant returns the key under which the rule gives a row's tenant a period, or "".
func (v *Retention) tenant(r *Row, rule retention.Rule) (string, error) {
	if len(rule.Tenants) == 0 || r.Tenant == (keys.Tag{}) {
		return "", nil
	}
	known := v.tenants[r.Channel]
	if known == nil {
		known = map[keys.Tag]string{}
		// A period may have been written for a name with the padding that HL7 values now lose.
		for name := range rule.Tenants {
			known[v.Tags.Tenant(strings.TrimSpace(name))] = name
		}
		for name := range rule.Tenants {
			known[v.Tags.Tenant(name)] = name
		}
		v.tenants[r.Channel] = known
		v.unnamed[r.Channel] = slices.ContainsFunc(slices.Collect(maps.Keys(rule.Tenants)), IsTenantAlias)
	}
	key, found := known[r.Tenant]
	if found || !v.unnamed[r.Channel] {
		return key, nil
	}
	secret, err := v.Secret(r)
	if err != nil {
		return "", err
	}
	known[r.Tenant] = v.TenantAlias(secret.Tenant)
	return known[r.Tenant], nil
}

const aliasPrefix = "tag:"

// TenantAlias stands for a tenant in a rule that the log records, which must name nobody. It holds the tenant's audit tag.
func (s *Store) TenantAlias(tenant string) string {
	tag := Tagger{s.log.Root.Audit}.Tenant(tenant)
	return aliasPrefix + hex.EncodeToString(tag[:])
}

// TenantAuditTag returns the tag by which audit entries name a key of a rule's tenants.
func (s *Store) TenantAuditTag(key string) string {
	if !IsTenantAlias(key) {
		key = s.TenantAlias(key)
	}
	return strings.TrimPrefix(key, aliasPrefix)
}

// IsTenantAlias reports whether a key of a rule's tenants came from TenantAlias.
func IsTenantAlias(key string) bool { return strings.HasPrefix(key, aliasPrefix) }
