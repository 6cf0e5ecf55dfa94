package finding

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// Suspect is something large in a heap that was seen only once. It has no verdict.
type Suspect struct {
	Kind    string `json:"kind"`
	PID     int32  `json:"pid"`
	Process string `json:"process"`
	Type    string `json:"type"`
	// Thing is Type as C# spells it.
	Thing string `json:"thing"`
	// Own is true if the type is the program's.
	Own   bool  `json:"-"`
	Count int64 `json:"count"`
	// Bytes is what they retain, or for Unreached their own size.
	Bytes    int64    `json:"bytes"`
	RootPath []string `json:"root_path"`
}

// The kinds of Suspect.
const (
	Subscribers = "subscribers"
	Owner       = "owner"
	Unreached   = "unreached"
)

// SuspectsTitle heads a list of them.
const SuspectsTitle = "These are only suspects. It takes a second heap snapshot to show whether they grow."

func (s Suspect) String() string {
	words := map[string]string{Subscribers: "subscribed to one event, retaining %s", Owner: "retaining %s", Unreached: "%s in all, with no root path in the dump"}
	return fmt.Sprintf("%s × %s, "+words[s.Kind], humanize.Comma(s.Count), s.Thing, humanize.IBytes(uint64(s.Bytes)))
}
