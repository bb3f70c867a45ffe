package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"ebb/eventlog/audit"
)

func TestAReceiptThatCannotBeWrittenLeavesNoFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "receipt.json")
	file, err := createFile(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.discard()
	// A file that is open only for reading fails a write, as a full disk does, and can still be flushed.
	file.Close()
	if file.File, err = os.Open(file.Name()); err != nil {
		t.Fatal(err)
	}
	if saveReceipt(file, &audit.Receipt{}) == nil {
		t.Error("the failed write was not reported")
	}
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an unfinished receipt has the file's name: %v", err)
	}
}
