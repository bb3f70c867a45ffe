package table

import (
	"context"
	"slices"

	"ebb/engine/connection/database"
	"ebb/engine/place"
)

// fileForecast is what the dry passes of one sweep or purge share, so that each file is counted once.
type fileForecast struct {
	// released counts, for each file that some other row still names, the rows that named it and would be gone.
	released map[string]int
	// counted is for the project's `folders`, which have their turn after the tables.
	counted *place.CountedFiles
}

func newFileForecast(counted *place.CountedFiles) *fileForecast {
	return &fileForecast{released: map[string]int{}, counted: counted}
}

// forecastOwedFiles counts the files that earlier passes left, and that this one would remove.
func (w *worker) forecastOwedFiles(ctx context.Context, t *tally) error {
	files := w.settings.Files
	if w.forecast == nil || files == nil {
		return nil
	}
	owed, err := w.owedFiles(w.settings.Name)
	if err != nil {
		return err
	}
	return w.forecastFiles(ctx, slices.DeleteFunc(owed, func(f owedFile) bool { return f.Where != files.Where }), t)
}

// forecastBatchFiles counts the files that would be removed after a batch.
func (w *worker) forecastBatchFiles(ctx context.Context, b *batch) error {
	if w.forecast == nil {
		return nil
	}
	var owed []owedFile
	for _, c := range b.rows {
		if name := w.settings.fileOf(c.Values); name != "" {
			owed = append(owed, w.owedFile(c.Values))
			w.forecast.released[w.settings.Files.Path(name)]++
		}
	}
	return w.forecastFiles(ctx, owed, &b.tally)
}

// forecastFiles is the dry form of removeFiles: it counts the files that are there, are not held, and no row would name.
func (w *worker) forecastFiles(ctx context.Context, owed []owedFile, t *tally) error {
	if len(owed) == 0 {
		return nil
	}
	files, naming := w.settings.Files, map[string]int{}
	for _, other := range Section.Of(w.project.Project) {
		err := w.eachRowNaming(ctx, other, files.Location, namesOf(owed), func(_ *reader, name string, _ database.Row) { naming[name]++ })
		if err != nil {
			return err
		}
	}
	owed = w.withoutShared(owed, func(f owedFile) bool { return naming[f.Name] > w.forecast.released[files.Path(f.Name)] })
	for _, f := range owed {
		delete(w.forecast.released, files.Path(f.Name))
	}
	holds, err := w.Store.CurrentHolds()
	if err != nil {
		return err
	}
	free, err := w.freeFiles(owed, holds)
	if err != nil || len(free) == 0 {
		return err
	}
	missing, err := files.Missing(ctx, free)
	if err != nil {
		t.uncounted = err
		return nil
	}
	inFolder := files.OverlapsAny(w.project.RemoteFolders)
	for _, name := range free {
		if missing[name] {
			t.missingFiles++
			continue
		}
		t.files++
		if inFolder {
			w.forecast.counted.Add(files.Path(name))
		}
	}
	return nil
}
