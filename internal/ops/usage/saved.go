package usage

import (
	"bytes"
	"encoding/gob"
	"slices"

	"github.com/tidegate/tidegate/internal/limit/store"
)

// savedName is where versions without a journal left the usage that the store had yet to confirm.
const savedName = "usage/1"

// loadSaved returns what is under savedName, or nil.
func loadSaved(state store.State) (*sealed, error) {
	data, err := state.Load(savedName)
	if data == nil || err != nil {
		return nil, err
	}
	var saved struct {
		Batches []*store.UsageBatch
		Tally   []*store.UsageEntry
	}
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&saved); err != nil {
		return nil, err
	}
	// The tally was in no batch. Its numbers must come out the same after a crash, or it would count twice.
	writer, sequence := Hash(string(data)), int64(0)
	for entries := range slices.Chunk(saved.Tally, batchEntries) {
		sequence++
		saved.Batches = append(saved.Batches, &store.UsageBatch{Writer: writer, Sequence: sequence, Entries: entries})
	}
	return &sealed{batches: saved.Batches, discard: func() error { return state.Save(savedName, nil) }}, nil
}
