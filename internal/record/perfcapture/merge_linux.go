package perfcapture

import (
	"context"
	"path/filepath"
	"strings"

	"leaktrace/correlate"
	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/linux"
)

// merger is the host of the .NET streams. It puts each among the kernel's events, so that a process has one key and one clock.
type merger struct{ *recording }

type runtimeStream interface {
	event.Source
	PID() event.PID
	Origin() int64
}

func (m merger) Warn(message string) { m.host.Warn(message) }

func (m merger) Consume(ctx context.Context, from event.Source, _ correlate.Scope) error {
	stream := from.(runtimeStream)
	return m.kernel.Merge(ctx, stream.PID(), &keepingPDBs{stream, m.recording, map[string]bool{}}, stream.Origin())
}

// keepingPDBs stores the PDBs that lie beside a container's assemblies, and that go when it does.
type keepingPDBs struct {
	runtimeStream
	recording *recording
	tried     map[string]bool
}

func (k *keepingPDBs) Read(ctx context.Context, sink event.Sink) error {
	return k.runtimeStream.Read(ctx, func(e event.Event) {
		if m, loaded := e.(*clr.Module); loaded && m.PDBGUID != "" && !k.tried[m.Path] {
			k.tried[m.Path] = true
			path := strings.TrimSuffix(m.Path, filepath.Ext(m.Path)) + ".pdb"
			if file, err := linux.OpenIn(uint32(k.PID()), path); err == nil {
				if !linux.SameFile(file, path) {
					k.recording.keep(filepath.Join(m.PDBGUID, filepath.Base(path)), file)
				}
				file.Close()
			}
		}
		sink(e)
	})
}
