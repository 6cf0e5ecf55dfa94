package evntrace

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Session is a trace session, which runs until it is stopped or Windows restarts. It is queried and
// stopped by name: its handle is a slot number, which passes to a stranger if someone else stops it.
type Session struct {
	handle uint64
	name   *uint16
}

// block is Properties followed by room for the longest names, which Windows fills in.
type block struct {
	Properties
	name, file [1025]uint16
}

func newBlock() *block {
	b := new(block)
	b.Wnode.BufferSize = uint32(unsafe.Sizeof(*b))
	b.LoggerNameOffset, b.LogFileNameOffset = uint32(unsafe.Offsetof(b.name)), uint32(unsafe.Offsetof(b.file))
	return b
}

// Config describes a real-time session that stamps its events with Now.
type Config struct {
	Name string
	GUID GUID
	// Mode adds to ModeRealTime. Flags are for a system logger.
	Mode, Flags uint32
	// MinMiB of buffers are set aside at once, and up to MaxMiB when they are needed.
	MinMiB, MaxMiB uint32
}

// Start starts a session whose partly filled buffers are delivered every second.
func Start(c Config) (Session, error) {
	// A buffer must have room for its own header and the largest event, of 64 KiB.
	const bufferKiB, performanceCounter = 256, 1
	name, err := windows.UTF16PtrFromString(c.Name)
	if err != nil {
		return Session{}, err
	}
	b := newBlock()
	b.Wnode.Guid, b.Wnode.Flags, b.Wnode.ClientContext = c.GUID, wnodeTracedGUID, performanceCounter
	b.LogFileMode, b.EnableFlags, b.FlushTimer, b.LogFileNameOffset = ModeRealTime|modeIndependent|c.Mode, c.Flags, 1, 0
	b.BufferSize, b.MinimumBuffers, b.MaximumBuffers = bufferKiB, c.MinMiB*1024/bufferKiB, c.MaxMiB*1024/bufferKiB
	s := Session{name: name}
	err = call(startTrace, uintptr(unsafe.Pointer(&s.handle)), uintptr(unsafe.Pointer(name)), uintptr(unsafe.Pointer(b)))
	return s, err
}

// Query returns the session's settings and counters.
func (s Session) Query() (Properties, error) { return s.control(controlQuery) }

// Flush delivers the partly filled buffers now.
func (s Session) Flush() error {
	_, err := s.control(controlFlush)
	return err
}

// Stop logs the end rundown, ends the session and returns its final counters.
func (s Session) Stop() (Properties, error) { return s.control(controlStop) }

// StopNamed ends a session that another process started, and reports whether there was one.
func StopNamed(name string) (bool, error) {
	text, err := windows.UTF16PtrFromString(name)
	if err != nil {
		return false, err
	}
	if _, err = (Session{name: text}).Stop(); errors.Is(err, windows.ERROR_WMI_INSTANCE_NOT_FOUND) {
		return false, nil
	}
	return err == nil, err
}

func (s Session) control(code uintptr) (Properties, error) {
	b := newBlock()
	err := call(controlTrace, 0, uintptr(unsafe.Pointer(s.name)), uintptr(unsafe.Pointer(b)), code)
	if errors.Is(err, windows.ERROR_MORE_DATA) {
		err = nil // it was done, and only the names did not fit
	}
	return b.Properties, err
}

// SystemLoggers names the running sessions that take kernel events, of those that the user may see.
func SystemLoggers() ([]string, error) {
	var blocks [64]*block
	for i := range blocks {
		blocks[i] = newBlock()
	}
	var count uint32
	err := call(queryAllTraces, uintptr(unsafe.Pointer(&blocks)), uintptr(len(blocks)), uintptr(unsafe.Pointer(&count)))
	if err != nil && !errors.Is(err, windows.ERROR_MORE_DATA) {
		return nil, err
	}
	var names []string
	for _, b := range blocks[:min(int(count), len(blocks))] {
		if b.LogFileMode&ModeSystemLogger != 0 {
			names = append(names, windows.UTF16ToString(b.name[:]))
		}
	}
	return names, nil
}
