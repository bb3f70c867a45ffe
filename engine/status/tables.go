package status

import (
	"context"
	"fmt"
	"strings"
	"time"

	"ebb/engine/config"
	"ebb/engine/place/bucket"
	"ebb/engine/place/table"
	"ebb/engine/project"
	"ebb/retention"
)

// TablePolicy is what the policy says of a table and not of a channel.
type TablePolicy struct {
	Connection string `json:"connection"`
	Table      string `json:"table"`
	Waiting    bool   `json:"waiting" doc:"Its rule waits for consent, so nothing is deleted."`
	Referenced int    `json:"referenced" doc:"Rows past their period that other rows keep. They are not counted as overdue."`
	Unreadable int    `json:"unreadable" doc:"Rows with no time that can be read, which are kept."`
	Error      string `json:"error,omitempty" doc:"Why its rows could not be counted."`
}

// TableStatus is one table. Status asks no database.
type TableStatus struct {
	Name    string `json:"name"`
	Deleted uint64 `json:"deleted" doc:"Rows deleted since the engine started."`
}

func (r *Reporter) tableStatuses(p *project.Settings) (tables []TableStatus) {
	if r.Tables == nil { // a node that stands by
		return nil
	}
	for _, s := range table.Section.Of(p.Project) {
		tables = append(tables, TableStatus{Name: s.Name, Deleted: r.Tables.Deleted(s.Name)})
	}
	return tables
}

func (r *Reporter) tablePolicies(
	ctx context.Context, p *project.Settings, now time.Time, req PolicyRequest,
) (tables []ChannelPolicy) {
	var spans []time.Duration
	chart := req.Chart && req.Tenant == ""
	if buckets := NewBuckets(); chart {
		for _, b := range buckets[:len(buckets)-1] {
			spans = append(spans, b.UpTo.Duration())
		}
	}
	surveys := r.Tables.Surveys(ctx, p, req.Tenant, now, spans)
	for _, s := range table.Section.Of(p.Project) {
		if req.Tenant != "" && s.Tenant != "" {
			s = r.Tables.OfTenant(ctx, s, req.Tenant)
		}
		survey := surveys[s.Name]
		c := ChannelPolicy{
			Name: s.Name, Rule: s.Rule, Summary: tableInWords(s), Lifetime: lifetime(s.Rule, p.Archive),
			SetIn:   map[string]string{"retention": s.Origin},
			Storage: string(config.StorageKeep), Counts: Counts{Stored: survey.Rows}, Oldest: survey.Oldest,
			OldestContent: survey.Oldest,
			Overdue:       survey.Overdue - survey.Referenced, OldestOverdue: survey.OldestOverdue, Held: survey.Held,
			Table: &TablePolicy{
				Connection: s.Database.Name, Table: s.Table, Waiting: p.Waits(s.Name, project.RuleWaiting),
				Referenced: survey.Referenced, Unreadable: survey.Unreadable,
			},
		}
		for _, keeper := range s.KeptBy {
			c.ReferencedBy = append(c.ReferencedBy, keeper.Table)
		}
		if survey.Err != nil {
			c.Table.Error = survey.Err.Error()
		} else if chart {
			c.Ages, c.Forecast = filled(survey.Younger, survey.Rows), filled(survey.Due, survey.Rows)
		}
		tables = append(tables, c)
	}
	return tables
}

// bucketPolicies counts the files of each folder that has a connection, or those of one tenant.
func bucketPolicies(ctx context.Context, p *project.Settings, now time.Time, tenant string) (folders []FolderPolicy) {
	for _, f := range p.RemoteFolders {
		survey, err := bucket.Survey(ctx, f, tenant, now)
		policy := FolderPolicy{
			Name: f.Name, Connection: f.Remote.String(), Dir: f.Dir, After: f.After, SetIn: f.Origin,
			Files: survey.Files, Oldest: survey.Oldest, Overdue: survey.Overdue,
		}
		if err != nil {
			policy.Error = err.Error()
		}
		folders = append(folders, policy)
	}
	return folders
}

// filled makes a histogram from running totals, one for each bucket but the last.
func filled(running []int64, all int) []Bucket {
	buckets, before := NewBuckets(), int64(0)
	for i, n := range append(running, int64(all)) {
		buckets[i].Count = int(max(n-before, 0))
		before = max(n, before)
	}
	return buckets
}

func tableInWords(s *table.Settings) string {
	r := s.Rule
	parts := []string{fmt.Sprintf("a row is deleted %s after the time in its field %s", r.After, r.Field)}
	if r.Field == "" || r.After == retention.Forever {
		parts[0] = "a row is kept forever"
	} else if r.After == 0 {
		parts[0] = "a row is deleted at the time in its field " + r.Field
	}
	if len(r.Tenants) > 0 {
		parts = append(parts, fmt.Sprint("tenants with a period of their own: ", len(r.Tenants)))
	}
	if r.Hold != "" {
		parts = append(parts, "one whose field "+r.Hold+" is true is kept")
	}
	if len(s.Children) > 0 || s.Files != nil {
		parts = append(parts, "its child rows and files go with it")
	}
	return strings.Join(parts, "; ")
}
