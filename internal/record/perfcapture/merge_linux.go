package perfcapture

import (
	"context"
	"io"
	"path/filepath"
	"strings"

	"leaktrace/correlate"
	"leaktrace/event"
	"leaktrace/internal/safe/untrusted"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/symbolize/portable"
)

// merger is the host of the .NET streams. It puts each among the kernel's events, so that a process has one key and one clock.
type merger struct{ *recording }

type runtimeStream interface {
	event.Source
	PID() event.PID
	Origin() int64
}

func (m merger) Warn(message string) { m.host.Warn(message) }
func (m merger) Miss(reason string)  { m.host.Miss(reason) }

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
			k.keepPDB(m)
		}
		sink(e)
	})
}

func (k *keepingPDBs) keepPDB(m *clr.Module) {
	pid, path := uint32(k.PID()), strings.TrimSuffix(m.Path, filepath.Ext(m.Path))+".pdb"
	file, err := untrusted.OpenIn(pid, path)
	if err != nil {
		return
	}
	defer file.Close()
	if untrusted.SameFile(file, path) {
		return
	}
	content, err := untrusted.Copyable(pid, file, func(content *io.SectionReader) bool {
		pdb, err := portable.Open(content, content.Size())
		return err == nil && strings.EqualFold(pdb.ID.GUID.String(), m.PDBGUID)
	})
	if err == nil {
		k.recording.keep(filepath.Join(m.PDBGUID, filepath.Base(path)), content)
	}
}
