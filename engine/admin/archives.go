package admin

import "ebb/archive"

// ArchivesRequest names archives as ArchiveRequest does. With no file it means all.
type ArchivesRequest struct {
	Files   []string `json:"file,omitempty" doc:"As the list names them. All by default."`
	Channel string   `json:"channel,omitempty"`
}

// ArchivesResult lists archives, newest first, and apart from them those that failed to open or verify.
type ArchivesResult struct {
	Archives []archive.Info `json:"archives"`
	Problems []Problem      `json:"problems"`
}

// ArchiveRequest names one archive. The engine keeps a caller who is not Local
// inside the archive folder.
type ArchiveRequest struct {
	File string `json:"file" doc:"As the list names it."`
}

func (r ArchiveRequest) check() error {
	if r.File == "" {
		return badRequest("no archive is named").WithHint("give a file from the list of archives")
	}
	return nil
}

// ArchiveRestoreResult says what came back from an archive.
type ArchiveRestoreResult struct {
	IDs      []uint64 `json:"ids"`
	Restored int      `json:"restored"`
	Present  int      `json:"present" doc:"Left alone, being in the store already."`
	Purged   int      `json:"purged" doc:"Left out, having been purged."`
}
