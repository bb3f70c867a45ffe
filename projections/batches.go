package projections

import (
	"context"
	"iter"

	"ebb/retention"
)

// BatchBytes ends a batch of large messages early.
const BatchBytes = 8 << 20

// InBatches calls each with as many rows at a time as a sweep takes.
func InBatches(ctx context.Context, rows iter.Seq2[*Row, error], each func([]*Row) error) error {
	var batch []*Row
	size := int64(0)
	for row, err := range rows {
		if err != nil {
			return err
		}
		batch = append(batch, row)
		size += row.Size
		if len(batch) < retention.BatchSize && size < BatchBytes {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := each(batch); err != nil {
			return err
		}
		batch, size = nil, 0
	}
	if len(batch) == 0 {
		return nil
	}
	return each(batch)
}
