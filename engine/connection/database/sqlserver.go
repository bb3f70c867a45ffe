package database

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	mssql "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/msdsn"
)

func sqlserverEndpoint(s Settings) (endpoint, error) {
	c, err := msdsn.Parse(s.URL)
	if err != nil || !strings.HasPrefix(s.URL, "sqlserver://") {
		return endpoint{}, badURL("sqlserver://USER:PASSWORD@HOST:1433?database=DATABASE")
	}
	var insisted *tls.Config
	if c.Encryption == msdsn.EncryptionRequired || c.Encryption == msdsn.EncryptionStrict {
		insisted = c.TLSConfig
	}
	if c.FailOverPartner != "" {
		if _, err := s.secure(c.FailOverPartner, insisted); err != nil {
			return endpoint{}, err
		}
	}
	secure, err := s.secure(c.Host, insisted)
	if err != nil {
		return endpoint{}, err
	}
	if secure != nil {
		secure.DynamicRecordSizingDisabled = true // the server takes one TLS record for each of its packets
		c.TLSConfig, c.TrustServerCertificate = secure, false
		if c.Encryption != msdsn.EncryptionStrict {
			c.Encryption = msdsn.EncryptionRequired
		}
	}
	c.LogFlags = 0
	target := fmt.Sprintf("%s:%d/%s/%s", c.Host, c.Port, c.Instance, c.Database)
	return endpoint{connector: mssql.NewConnectorConfig(c), password: c.Password, target: target}, nil
}

func sqlserverReading(typeName string) (Kind, func(string) string) {
	switch typeName {
	case "DECIMAL", "MONEY", "SMALLMONEY":
		return Text, nil
	case "UNIQUEIDENTIFIER":
		return Text, guidAsText
	case "DATE":
		return Text, dateOnly
	case "DATETIME", "DATETIME2", "SMALLDATETIME":
		return Text, withoutZone
	case "TIME":
		return Text, func(stamp string) string { return withoutZone(stamp[strings.IndexByte(stamp, 'T')+1:]) }
	case "REAL":
		return Float, asFloat32
	}
	return Bytes, nil
}

func guidAsText(raw string) string {
	var id mssql.UniqueIdentifier
	if err := id.Scan([]byte(raw)); err != nil {
		return raw
	}
	return id.String()
}

var (
	// Overflows, failed conversions, NULL, constraints, duplicates and truncation.
	sqlserverRejections = []int32{
		220, 232, 241, 242, 244, 245, 248, 295, 515, 547, 550, 2601, 2627, 2628, 8114, 8115, 8134, 8152, 8169,
	}
	// Errors about syntax, the schema, rights, space, locks and logins.
	sqlserverQuotesNoRow = []int32{102, 156, 207, 208, 209, 229, 230, 1105, 1205, 1222, 2812, 3906, 4060, 9002, 18456}
)

func sqlserverError(err error) (serverError, bool) {
	e, ok := errors.AsType[mssql.Error](err)
	if !ok {
		return serverError{}, false
	}
	if len(e.All) > 0 {
		e = e.All[0] // the last only says that the statement was ended
	}
	const firstUserError = 50000
	return serverError{
		code:        strconv.Itoa(int(e.Number)),
		message:     e.Message,
		quotesNoRow: slices.Contains(sqlserverQuotesNoRow, e.Number),
		rejected:    e.Number >= firstUserError || slices.Contains(sqlserverRejections, e.Number),
		locked:      e.Number == 1205 || e.Number == 1222,
	}, true
}
