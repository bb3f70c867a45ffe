package retention_test

import (
	"testing"

	"ebb/retention"
)

func TestShortens(t *testing.T) {
	type rule = retention.Rule
	type tenants = map[string]retention.Period
	const day, forever = retention.Day, retention.Forever
	for name, c := range map[string]struct {
		before, now rule
		want        bool
	}{
		"the same":                    {rule{Content: day, Metadata: 9 * day, Failed: day}, rule{Content: day, Metadata: 9 * day, Failed: day}, false},
		"longer":                      {rule{Content: day, Metadata: 9 * day, Failed: day}, rule{Metadata: forever}, false},
		"the default":                 {rule{Metadata: 31 * day}, rule{}, true},
		"a content clock":             {rule{Metadata: 9 * day}, rule{Content: 8 * day, Metadata: 20 * day}, true},
		"content as long as the row":  {rule{Metadata: 9 * day}, rule{Content: 9 * day, Metadata: 20 * day}, false},
		"a failed clock":              {rule{}, rule{Failed: 900 * day}, true},
		"a tenant loses its period":   {rule{Tenants: tenants{"a": 90 * day}}, rule{}, true},
		"a tenant gets a shorter one": {rule{}, rule{Tenants: tenants{"a": day}}, true},
		"behind a lasting tenant":     {rule{Metadata: 90 * day, Tenants: tenants{"a": forever}}, rule{Tenants: tenants{"a": forever}}, true},
		"a field's period":            {rule{Field: "at", After: 9 * day}, rule{Field: "at"}, true},
		"the same field":              {rule{Field: "at", After: day}, rule{Field: "at", After: day}, false},
		"a field goes":                {rule{Field: "at"}, rule{Metadata: 900 * day}, true},
		"a field gives way to never":  {rule{Field: "at"}, rule{Metadata: forever}, false},
		"a hold field goes":           {rule{Hold: "h"}, rule{}, true},
	} {
		if got := c.now.Shortens(c.before); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
