package place

import (
	"ebb/archive"
	"ebb/engine/fault"
	"ebb/engine/search"
)

// A PurgeGroup is one tenant's share of a purge in one channel or folder.
type PurgeGroup struct {
	Channel  string `json:"channel"`
	Tenant   string `json:"tenant"`
	Deleted  int    `json:"deleted"`
	Held     int    `json:"held"`
	Pending  int    `json:"pending"`
	Archived int    `json:"archived" doc:"Copies in archives."`
	Files    int    `json:"files"`
}

// ArchivesRequest names archives as ArchiveRequest does. With no file it means all.
type ArchivesRequest struct {
	Files   []string `json:"file,omitempty" doc:"As the list names them. All by default."`
	Channel string   `json:"channel,omitempty"`
}

// ArchivesResult lists archives, newest first, and apart from them those that failed to open or verify.
type ArchivesResult struct {
	Archives []archive.Info  `json:"archives"`
	Problems []fault.Problem `json:"problems"`
}

// ArchiveRequest names one archive. The engine keeps a caller who is not Local
// inside the archive folder.
type ArchiveRequest struct {
	File string `json:"file" doc:"As the list names it."`
}

func (r ArchiveRequest) Check() error {
	if r.File == "" {
		return fault.BadRequest("no archive is named").WithHint("give a file from the list of archives")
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

// ForgetRequest gives up archives that are lost, or places that the project no longer names.
type ForgetRequest struct {
	Files   []string `json:"file,omitempty" doc:"Missing archives as the list names them, or the names of former places."`
	Missing bool     `json:"missing,omitempty" doc:"Every archive that is missing."`
	Reason  string   `json:"reason" doc:"Goes into the audit log."`
}

func (r ForgetRequest) Check() error {
	if len(r.Files) == 0 && !r.Missing {
		return fault.BadRequest("no archive is named").
			WithHint("give a missing one from `ebb archive list`, or --missing for all of them")
	}
	return search.Selector{}.CheckReason(r.Reason)
}

// ForgetResult names what was given up.
type ForgetResult struct {
	Forgotten []string `json:"forgotten"`
}
