package file

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// ignored knows the names that writers use until a file is complete, and the files that systems leave in folders.
func ignored(name string) bool {
	name = strings.ToLower(name)
	switch path.Ext(name) {
	case ".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".swp", ".lnk":
		return true
	}
	switch name {
	case "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r":
		return true
	}
	return name[0] == '.' || strings.HasPrefix(name, "~$") || strings.HasSuffix(name, "~") ||
		strings.HasSuffix(name, ":zone.identifier")
}

// takes reports whether a file of that name is the source's. Case does not count, as on the systems that many come from.
func (s SourceSettings) takes(name string) bool {
	matches := func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(name))
		return matched
	}
	return len(s.Patterns) == 0 || slices.ContainsFunc(s.Patterns, matches)
}

// order sorts files as they are to be taken.
func (s SourceSettings) order(a, b Info) int {
	if written := cmp.Compare(a.Modified+a.Fraction, b.Modified+b.Fraction); written != 0 && !s.ByName {
		return written
	}
	return cmp.Or(compareNames(a.Name, b.Name), strings.Compare(a.Name, b.Name))
}

// compareNames compares a run of digits as a number, so that adt_9 comes before adt_10.
func compareNames(a, b string) int {
	const digits = "0123456789"
	for a != "" && b != "" {
		restA, restB := strings.TrimLeft(a, digits), strings.TrimLeft(b, digits)
		order := cmp.Compare(a[0], b[0])
		if len(restA) < len(a) && len(restB) < len(b) {
			x := strings.TrimLeft(a[:len(a)-len(restA)], "0")
			y := strings.TrimLeft(b[:len(b)-len(restB)], "0")
			order = cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y))
		} else {
			restA, restB = a[1:], b[1:]
		}
		if order != 0 {
			return order
		}
		a, b = restA, restB
	}
	return cmp.Compare(len(a), len(b))
}
