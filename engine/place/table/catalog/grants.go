package catalog

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ebb/engine/connection/database"
)

// Grants are the rights of a user of MySQL or MariaDB, whose catalogues leave out what the user has no right to.
type Grants []grant

type grant struct {
	revoked bool // MySQL can take a right on *.* back for one database
	rights  []string
	scope   string // *.*, `DATABASE`.* or `DATABASE`.`TABLE`
}

var (
	grantLine = regexp.MustCompile(`^(GRANT|REVOKE) (.+?) ON (.+?) (?:TO|FROM) `)
	// The server's own databases have no foreign key to an application's.
	serverScopes = []string{"`mysql`.*", "`sys`.*"}
)

// ReadGrants reads the user's rights, with those of its active roles. Give it a session that has just begun: a
// session keeps the rights on *.* that it began with, whatever the server lists later.
func ReadGrants(ctx context.Context, db database.Querier) (Grants, error) {
	lines, err := db.All(ctx, "show grants")
	if err != nil {
		return nil, err
	}
	var grants Grants
	for _, line := range lines {
		if match := grantLine.FindStringSubmatch(line[0].Text); match != nil {
			scope := strings.NewReplacer(`\`, "", `"`, "`").Replace(match[3])
			grants = append(grants, grant{revoked: match[1] == "REVOKE", rights: strings.Split(match[2], ", "), scope: scope})
		}
	}
	return grants, nil
}

func (g grant) names(right string) bool {
	return slices.Contains(g.rights, right) || slices.Contains(g.rights, "ALL PRIVILEGES")
}

func (all Grants) gives(right, scope string) bool {
	return slices.ContainsFunc(all, func(g grant) bool { return !g.revoked && g.scope == scope && g.names(right) })
}

func (all Grants) revokedScopes(right string) (scopes []string) {
	for _, g := range all {
		if g.revoked && g.names(right) {
			scopes = append(scopes, g.scope)
		}
	}
	return scopes
}

// CheckForeignKeysVisible makes sure that the catalogue hides no foreign key. One can come from any database of the
// server, and cascades whether or not the user can see it.
func (all Grants) CheckForeignKeysVisible() error {
	const hidden = "this user cannot see every foreign key, so a deletion could cascade unseen"
	if !all.gives("REFERENCES", "*.*") {
		return errors.New(hidden + ": run GRANT REFERENCES ON *.* for it")
	}
	for _, scope := range all.revokedScopes("REFERENCES") {
		if !slices.Contains(serverScopes, scope) {
			return fmt.Errorf("%s: run GRANT REFERENCES ON %s for it", hidden, scope)
		}
	}
	return nil
}

// HasTriggerRight reports whether the user has the right without which MySQL lists none of a table's triggers.
func (all Grants) HasTriggerRight(table Name) bool {
	const right = "TRIGGER"
	schema := database.MySQL.Quote(table.Schema)
	if all.gives(right, schema+".*") || all.gives(right, schema+"."+database.MySQL.Quote(table.Table)) {
		return true
	}
	return all.gives(right, "*.*") && !slices.Contains(all.revokedScopes(right), schema+".*")
}
