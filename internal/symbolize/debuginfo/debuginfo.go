// Package debuginfo is the vocabulary that the readers of symbol files share.
package debuginfo

import (
	"fmt"

	"github.com/google/uuid"
)

// ID identifies the PDB of one build. A portable PDB has no age.
type ID struct {
	GUID uuid.UUID
	Age  uint32
}

func (id ID) String() string {
	if id.Age == 0 {
		return id.GUID.String()
	}
	return fmt.Sprintf("%s age %d", id.GUID, id.Age)
}

// Position is a line of source. It is zero where none is known.
type Position struct {
	File string
	Line int
	// Checksum is of the file as it was compiled.
	Checksum Checksum
}

// Frame is a function and the line that it was executing.
type Frame struct {
	Function string
	Position
}

// Instruction is a place in managed code.
type Instruction struct {
	// Token is the method's metadata token.
	Token uint32
	// Offset is in the method's IL.
	Offset uint32
}
