package etw

import (
	"errors"
	"fmt"

	"golang.org/x/sys/windows"

	"leaktrace/internal/source/windows/evntrace"
	"leaktrace/internal/source/windows/wire"
)

// enableGUI asks Win32k for GDI and USER objects. A filter by pid would leave a kernel-mode provider off.
func (s *Session) enableGUI() error {
	const firstBuild, informational, gdiAndUser = 18315, 4, 0x300_0000_0000
	switch {
	case len(s.options.Types) > 0:
		return errors.New("--types left them out")
	case windows.RtlGetVersion().BuildNumber < firstBuild:
		return errors.New("only Windows 10 version 1903 and later have their events")
	}
	// A destruction's stack is what tells the clean-up at exit from the program's own.
	r := request(wire.Win32k, informational, gdiAndUser, wire.IDCreateUser, wire.IDDestroyUser, wire.IDCreateGDI, wire.IDDestroyGDI, wire.IDGDIOwner)
	if err := s.main.session.Enable(r, evntrace.Filter{}); err != nil {
		return fmt.Errorf("their events were refused: %w", err)
	}
	return nil
}
