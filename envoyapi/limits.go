package envoyapi

// Past these the transport itself says no, so they lie beyond what Envoy sends.
const (
	maxMessageBytes = 64 << 20
	maxStreams      = 1 << 17 // on one connection, held calls included
)

// DefaultMaxHeld is how many calls may wait at once unless [Config] says otherwise.
const DefaultMaxHeld = 20_000
