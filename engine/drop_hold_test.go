package engine_test

import (
	"testing"

	"ebb/engine/admin"
	"ebb/engine/connector/connectortest"
	"ebb/engine/enginetest"
)

func TestAHoldFieldAddedOverABacklogStopsTheDrop(t *testing.T) {
	t.Parallel()
	base := "format: json\nstorage: { content: dropAfterDelivery }\nfields: { keep: { path: keep, type: bool } }\ndestinations: [{ file: { dir: ./out } }]\n"
	p := enginetest.New(t, "", "r", base+"retention: { metadata: 60d }").Start()
	act := func(a admin.ChannelAction) {
		enginetest.Must(p.Channel(t.Context(), admin.ChannelRequest{Channel: "r", Action: a}))
	}
	act(admin.Pause)
	p.Put("r", `{"keep":true}`, `{"keep":false}`)
	p.SetChannel("r", base+"retention: { metadata: 60d, hold: keep }")
	act(admin.Reload)
	act(admin.Resume)
	connectortest.Eventually(t, "both are delivered", func() bool { return p.Count(admin.Filter{Status: "delivered"}) == 2 })
	enginetest.Must(p.Retention(t.Context(), admin.RetentionRequest{}))
	for id, dropped := range map[uint64]bool{1: false, 2: true} {
		if m := enginetest.Must(p.Show(t.Context(), admin.ShowRequest{ID: id})).Message; m.ContentDropped != dropped {
			t.Errorf("message %d: content dropped is %v", id, m.ContentDropped)
		}
	}
}
