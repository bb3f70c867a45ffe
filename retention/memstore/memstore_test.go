package memstore_test

import (
	"testing"

	"ebb/retention/memstore"
	"ebb/retention/storetest"
)

func TestStore(t *testing.T) {
	storetest.Run(t, func(*testing.T) storetest.Subject { return new(memstore.Store) })
}
