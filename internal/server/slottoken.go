package server

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/tidegate/tidegate/policy"
)

// slotToken names a slot. Its JSON, after slotVersion, is what callers hold.
type slotToken struct {
	Node string `json:"node"`
	ID   string `json:"id"`
	// Local says that some of what it holds can be freed only by Node.
	Local bool        `json:"local,omitempty"`
	Fleet []fleetSlot `json:"fleet,omitempty"`
}

// fleetSlot is a store's slot, with a key that JSON can carry.
type fleetSlot struct {
	Name string `json:"n"`
	Key  []byte `json:"k"`
	ID   string `json:"id"`
}

const slotVersion = "s1."

func (t slotToken) String() string {
	text, _ := json.Marshal(t) // Strings and bytes always encode.
	return slotVersion + base64.RawURLEncoding.EncodeToString(text)
}

func parseSlotToken(text string) (t slotToken, ok bool) {
	encoded, ok := strings.CutPrefix(text, slotVersion)
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	ok = ok && err == nil && json.Unmarshal(data, &t) == nil
	return t, ok && t.Node != "" && t.ID != "" && len(t.Fleet) <= policy.MaxLimits
}
