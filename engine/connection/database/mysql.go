package database

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"
)

func mysqlEndpoint(s Settings) (endpoint, error) {
	c, err := parseMySQL(s.URL)
	if err != nil {
		return endpoint{}, badURL("mysql://USER:PASSWORD@HOST:3306/DATABASE")
	}
	host := c.Addr
	if c.Net != "unix" {
		host, _, _ = net.SplitHostPort(c.Addr) // the driver has added a port
	}
	if c.AllowFallbackToPlaintext {
		c.TLS = nil
	}
	if c.TLS, err = s.secure(host, c.TLS); err != nil {
		return endpoint{}, err
	}
	c.TLSConfig = ""
	c.AllowFallbackToPlaintext = false
	c.Timeout = cmp.Or(c.Timeout, connectTimeout)
	c.Logger = &mysql.NopLogger{}
	c.ClientFoundRows = true
	c.InterpolateParams = false
	c.MultiStatements = false
	c.AllowAllFiles = false
	c.ParseTime = false
	if c.Params == nil {
		c.Params = map[string]string{}
	}
	// A lax server would cut a value to fit its column, and report success.
	c.Params["sql_mode"] = "concat(" + cmp.Or(c.Params["sql_mode"], "@@sql_mode") + ", ',STRICT_ALL_TABLES')"
	connector, err := mysql.NewConnector(c)
	return endpoint{connector: connector, password: c.Passwd, target: c.Addr + "/" + c.DBName}, err
}

// parseMySQL reads a URL, or the driver's own form, USER:PASSWORD@tcp(HOST:PORT)/DATABASE.
func parseMySQL(text string) (*mysql.Config, error) {
	if !strings.HasPrefix(text, "mysql://") && !strings.HasPrefix(text, "mariadb://") {
		return mysql.ParseDSN(text)
	}
	u, err := url.Parse(text)
	if err != nil {
		return nil, err
	}
	if u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, errors.New("part of the password was taken for the host")
	}
	address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306"))
	c, err := mysql.ParseDSN("tcp(" + address + ")/" + strings.TrimPrefix(u.EscapedPath(), "/") + "?" + u.Query().Encode())
	if err != nil {
		return nil, err
	}
	c.User = u.User.Username()
	c.Passwd, _ = u.User.Password()
	return c, nil
}

func mysqlReading(typeName string) (Kind, func(string) string) {
	switch {
	case typeName == "JSON":
		return JSON, nil
	case typeName == "DATETIME", typeName == "TIMESTAMP":
		return Text, func(stamp string) string { return strings.Replace(stamp, " ", "T", 1) }
	case typeName == "BIT":
		return Integer, bitsAsInteger
	case strings.HasSuffix(typeName, "BIGINT"):
		return Integer, nil
	case strings.HasSuffix(typeName, "BLOB"), strings.HasSuffix(typeName, "BINARY"), typeName == "GEOMETRY", typeName == "VECTOR":
		return Bytes, nil
	}
	return Text, nil
}

func bitsAsInteger(bits string) string {
	var n uint64
	for i := range len(bits) {
		n = n<<8 | uint64(bits[i])
	}
	return strconv.FormatUint(n, 10)
}

var (
	// Errors in a value whose SQLSTATE does not say so: truncation, no default, a wrong value, a check, SIGNAL,
	// a missing partition, a text that its character set lacks, a row that is too large, a geometry with the wrong
	// SRID, and a value that does not fit an index on an expression.
	mysqlRejections = []uint16{1265, 1364, 1366, 3819, 1644, 1526, 3988, 1118, 3643, 3751}
	// Errors about logins, rights, the schema, space and locks.
	mysqlQuotesNoRow = []uint16{
		1021, 1040, 1044, 1045, 1046, 1049, 1052, 1053, 1054, 1064, 1114, 1129, 1130, 1136, 1142, 1143, 1146, 1203, 1205,
		1213, 1226, 1227, 1290, 1305, 1698, 1792, 1836, 1927, 3159,
	}
)

func mysqlError(err error) (serverError, bool) {
	if errors.Is(err, mysql.ErrPktTooLarge) {
		const message = "a value is larger than max_allowed_packet"
		return serverError{code: "1153", message: message, quotesNoRow: true, rejected: true}, true
	}
	e, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return serverError{}, false
	}
	class := string(e.SQLState[:2])
	const ambiguousColumn = 1052 // has the SQLSTATE of a constraint
	breaksConstraint := class == "23" && e.Number != ambiguousColumn
	return serverError{
		code:        strconv.Itoa(int(e.Number)),
		message:     e.Message,
		quotesNoRow: slices.Contains(mysqlQuotesNoRow, e.Number),
		rejected:    class == "22" || breaksConstraint || slices.Contains(mysqlRejections, e.Number),
		locked:      e.Number == 1205 || e.Number == 1213,
	}, true
}
