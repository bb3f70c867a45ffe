package retention

func (o *Options) SetBatchBytes(n int64) { o.batchBytes = n }
