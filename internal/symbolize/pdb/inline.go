package pdb

import "leaktrace/internal/symbolize/paged"

// The operations of an inline site's annotations. Those not named take one operand, which is of no use here.
const (
	opEnd                = 0
	opSetOffset          = 1
	opSetChunk           = 2
	opAddOffset          = 3
	opSetLength          = 4
	opSetFile            = 5
	opAddLine            = 6
	opAddOffsetAndLine   = 11
	opSetLengthAddOffset = 12
)

// inlinedCall is where an address lies in a function that was inlined.
type inlinedCall struct {
	inlinee uint32
	// lineDelta counts from the function's first line. The file is that line's, unless otherFile is set.
	lineDelta int32
	file      uint32
	otherFile bool
}

func (c inlinedCall) line(first line) line {
	if first.number == 0 {
		return line{}
	}
	if c.otherFile {
		first.file = c.file
	}
	return line{first.file, first.number + c.lineDelta}
}

// siteCursor follows the annotations of one inline site, which describe its code as spans of one line each.
type siteCursor struct {
	procedure *procedure
	offset    uint32
	call      inlinedCall
	// The open span began at spanStart, and lasts until the next unless a length ends it.
	open      bool
	spanStart uint32
	spanCall  inlinedCall
}

func (p *procedure) readInlineSite(kind uint16, r paged.Reader) {
	r.Skip(8) // links to other records
	c := siteCursor{procedure: p, call: inlinedCall{inlinee: r.U32()}}
	if kind == symInlineSite2 {
		r.Skip(4) // number of invocations
	}
	for r.More() {
		op := r.Packed()
		if op == opEnd {
			break
		}
		switch operand := r.Packed(); op {
		case opSetOffset:
			c.offset = operand
		case opSetChunk:
			if operand != 0 { // the rest lies in separated code, not in this run
				return
			}
		case opAddOffset:
			c.begin(operand)
		case opSetLength:
			c.offset += operand
			c.end(c.offset)
		case opSetFile:
			c.call.file, c.call.otherFile = operand, true
		case opAddLine:
			c.call.lineDelta += signed(operand)
		case opAddOffsetAndLine:
			c.call.lineDelta += signed(operand >> 4)
			c.begin(operand & 0xF)
		case opSetLengthAddOffset: // unlike opSetLength, this leaves the offset at the span's start
			c.begin(r.Packed())
			c.end(c.offset + operand)
		}
	}
}

func (c *siteCursor) begin(advance uint32) {
	c.offset += advance
	c.end(c.offset)
	c.open, c.spanStart, c.spanCall = true, c.offset, c.call
}

func (c *siteCursor) end(offset uint32) {
	if p := c.procedure; c.open && offset > c.spanStart {
		for _, q := range p.queries.within(p.start+address(c.spanStart), offset-c.spanStart) {
			if len(q.inlined) == p.depth {
				q.inlined = append(q.inlined, c.spanCall)
			}
		}
	}
	c.open = false
}

// signed decodes an operand whose lowest bit is its sign.
func signed(operand uint32) int32 {
	if operand&1 != 0 {
		return -int32(operand >> 1)
	}
	return int32(operand >> 1)
}

// inlineeStarts finds the first line of each function that is inlined at one of the queries.
func inlineeStarts(u unit, qs queries) map[uint32]line {
	starts := map[uint32]line{}
	for _, q := range qs {
		for _, call := range q.inlined {
			starts[call.inlinee] = line{}
		}
	}
	if len(starts) == 0 {
		return nil
	}
	for r := range u.each(subsectionInlineeLines) {
		listsExtraFiles := r.U32() == 1
		for r.More() {
			inlinee, start := r.U32(), line{r.U32(), int32(r.U32())}
			if listsExtraFiles {
				r.Skip(4 * r.Size())
			}
			if _, wanted := starts[inlinee]; wanted {
				starts[inlinee] = start
			}
		}
	}
	return starts
}
