package database

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"
)

// Column is one column of a query's result.
type Column struct {
	Name string
	// Unique is set if it is a table's column, and the catalogue says that no two rows of that table share a value.
	Unique bool
	// Table is the same for the columns that come straight from one table.
	Table Value

	inTable Value // its name or number there
}

// Describe has the database check a statement, without running it. It gives the result's columns on PostgreSQL and
// SQLite, and none elsewhere. SQL Server's driver checks nothing until a statement runs.
func (db *DB) Describe(ctx context.Context, statement string) ([]Column, error) {
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return nil, db.explain(err)
	}
	defer conn.Close()
	var (
		columns  []Column
		isUnique string
	)
	switch db.Dialect() {
	case Postgres:
		isUnique = postgresIsUnique
		described, err := describePostgres(ctx, conn, statement)
		if err != nil {
			return nil, db.explain(err)
		}
		for _, f := range described.Fields {
			table, number := IntegerValue(int64(f.TableOID)), IntegerValue(int64(f.TableAttributeNumber))
			columns = append(columns, Column{Name: f.Name, Table: table, inTable: number})
		}
	case SQLite:
		isUnique = sqliteIsUnique
		err = conn.Raw(func(driverConn any) error {
			described, err := driverConn.(sqliteDescriber).ColumnInfo(statement)
			for _, c := range described {
				columns = append(columns, Column{Name: c.Name, Table: TextValue(c.TableName), inTable: TextValue(c.OriginName)})
			}
			return err
		})
	default:
		prepared, err := conn.PrepareContext(ctx, statement)
		if err != nil {
			return nil, db.explain(err)
		}
		return nil, db.explain(prepared.Close())
	}
	if err != nil {
		return nil, db.explain(err)
	}
	for i, c := range columns {
		found, err := Querier{db: db, on: conn}.All(ctx, isUnique, c.Table, c.inTable)
		if err != nil {
			return nil, err
		}
		columns[i].Unique = len(found) > 0
	}
	return columns, nil
}

const postgresIsUnique = `select 1 from pg_catalog.pg_index
	where indrelid = $1::oid and indkey[0] = $2::int2 and indnkeyatts = 1 and indisunique and indisvalid and indpred is null`

const sqliteIsUnique = `select 1 from pragma_table_info(?1) where pk > 0 group by 'key' having count(*) = 1 and max(name) = ?2
	union all
	select 1 from pragma_index_list(?1) l, pragma_index_info(l.name) i where l."unique" and not l.partial
	group by l.name having count(*) = 1 and max(i.name) = ?2`

// JSONParameters returns the names of a statement's parameters that take JSON. Only PostgreSQL says.
func (db *DB) JSONParameters(ctx context.Context, statement Statement) (map[string]bool, error) {
	names := map[string]bool{}
	if db.Dialect() != Postgres {
		return names, nil
	}
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return nil, db.explain(err)
	}
	defer conn.Close()
	described, err := describePostgres(ctx, conn, statement.Text)
	if err != nil {
		return nil, db.explain(err)
	}
	for i, oid := range described.ParamOIDs {
		if oid == pgtype.JSONOID || oid == pgtype.JSONBOID {
			names[statement.Names[i]] = true
		}
	}
	return names, nil
}

func describePostgres(ctx context.Context, conn *sql.Conn, statement string) (described *pgconn.StatementDescription, err error) {
	err = conn.Raw(func(driverConn any) error {
		described, err = driverConn.(*stdlib.Conn).Conn().PgConn().Prepare(ctx, "", statement, nil)
		return err
	})
	return described, err
}
