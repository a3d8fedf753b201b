package store

// State is a store that belongs to one node and outlasts its restarts. On its own it holds the
// node's long limits, bans and overrides. Beside a shared store it holds what the node last knew,
// so that the node starts well during an outage.
type State interface {
	Store
	Records

	// Load returns what was last saved under name, or nil.
	Load(name string) ([]byte, error)
	// Save returns once value is on disk. An empty value removes the name.
	Save(name string, value []byte) error
	// Dir returns the state's directory, which no other process uses. Journals of usage are kept there.
	Dir() string
}

// StateOf returns s if it is a [State], or else the State that s was given, or nil.
func StateOf(s Store) State {
	switch s := s.(type) {
	case State:
		return s
	case interface{ State() State }:
		return s.State()
	}
	return nil
}

// IsShared reports whether s is a store that other nodes can share: neither nil nor a [State].
func IsShared(s Store) bool {
	_, own := s.(State)
	return s != nil && !own
}
