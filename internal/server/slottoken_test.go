package server

import "testing"

func FuzzSlotToken(f *testing.F) {
	f.Add(slotToken{Node: "n", ID: "i", Fleet: []fleetSlot{{"rule", []byte("\xff{"), "id"}}}.String())
	f.Add("s1.e30")
	f.Fuzz(func(t *testing.T, text string) {
		token, ok := parseSlotToken(text)
		if again, stillOK := parseSlotToken(token.String()); ok && (!stillOK || again.String() != token.String()) {
			t.Errorf("%+v came back as %+v", token, again)
		}
	})
}
