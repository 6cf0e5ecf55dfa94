package decode

import (
	"maps"
	"strings"

	"leaktrace/event"
	"leaktrace/internal/source/windows/wire"
)

// Bounds on what merged records can make a Decoder remember.
const (
	maxIdentities   = 2 * maxHeldEvents
	maxVolumes      = 1 << 10
	maxPathBytes    = 1 << 10
	maxVersionBytes = len("65535.65535.65535.65535")
)

// imageKey joins an image record to the identity records that merging adds beside it.
type imageKey struct {
	ticks wire.Ticks
	owner event.PID
	base  event.Address
}

type identity struct {
	timeStamp, age uint32
	guid           wire.GUID
	pdb            string
}

// fileKey joins an image record to the record of its file's version, which has no address.
type fileKey struct{ size, timeStamp uint32 }

func (d *Decoder) takeVersion(r *wire.Record) {
	f := fields{data: r.Payload}
	key := fileKey{size: f.uint32(), timeStamp: f.uint32()}
	f.utf16() // the file's name
	f.utf16() // its description
	f.utf16() // its version as free text
	version := f.utf16().String()
	if f.short || len(version) > maxVersionBytes {
		return
	}
	if d.versions == nil || len(d.versions) >= maxIdentities {
		d.versions = map[fileKey]string{}
	}
	d.versions[key] = version
}

func (d *Decoder) takeIdentity(r *wire.Record) {
	if r.ID == wire.OpFileVersion {
		d.takeVersion(r)
	}
	if r.ID != wire.OpImageID && r.ID != wire.OpImagePDB {
		return
	}
	f := fields{data: r.Payload, pointerSize: int(r.PointerSize)}
	key := imageKey{ticks: r.Ticks, base: f.pointer()}
	if r.ID == wire.OpImageID {
		f.skip(f.pointerSize) // size
	}
	key.owner = f.pid()
	id := d.identities[key]
	if r.ID == wire.OpImageID {
		id.timeStamp = f.uint32()
	} else {
		id.guid, id.age, id.pdb = wire.ReadGUID(f.take(wire.GUIDSize)), f.uint32(), f.narrow()
	}
	if f.short || len(id.pdb) > maxPathBytes {
		return
	}
	if len(d.identities) >= maxIdentities {
		d.dropUnclaimedIdentities()
	}
	d.identities[key] = id
}

// dropUnclaimedIdentities forgets those that are older than any held image, or all if that frees too little.
func (d *Decoder) dropUnclaimedIdentities() {
	oldest := d.now
	if !d.window.empty() {
		oldest = d.window.oldest().ticks
	}
	maps.DeleteFunc(d.identities, func(key imageKey, _ identity) bool { return key.ticks < oldest })
	if len(d.identities) > maxHeldEvents {
		clear(d.identities)
	}
}

func (d *Decoder) emitModule(e *entry, header *event.Header, f *fields) bool {
	m := &d.module
	*m = event.Module{Header: *header, Phase: phaseOf(e.id), Base: f.pointer(), Size: uint64(f.pointer()), Owner: f.pid()}
	if e.version >= 2 {
		f.skip(4) // checksum
		m.TimeStamp = f.uint32()
		f.skip(4 + f.pointerSize + 16) // signature, preferred base and reserved words
	}
	if f.short {
		return false
	}
	m.Path = d.paths.dos(f.utf16().String())
	key := imageKey{e.ticks, m.Owner, m.Base}
	id := d.identities[key]
	delete(d.identities, key)
	if m.TimeStamp == 0 {
		m.TimeStamp = id.timeStamp
	}
	m.Version = d.versions[fileKey{uint32(m.Size), m.TimeStamp}]
	if id.pdb != "" {
		m.PDBPath, m.PDBGUID, m.PDBAge = id.pdb, id.guid.String(), id.age
	} else if d.options.Identify != nil {
		d.options.Identify(m)
	}
	d.sink(m)
	return true
}

// takeMachine notes what a record says about the recorded machine.
func (d *Decoder) takeMachine(r *wire.Record) {
	f := fields{data: r.Payload}
	switch {
	case r.Provider == wire.Config && r.ID == wire.OpMachine:
		f.skip(20) // speed, processors and memory
		d.mu.Lock()
		d.host = f.utf16().String()
		d.mu.Unlock()
	case r.Provider == wire.SystemPaths && r.ID == wire.OpDirectories:
		f.utf16() // the system directory
		d.paths.add(`\SystemRoot\`, f.utf16().String())
	case r.Provider == wire.SystemPaths && r.ID == wire.OpVolume:
		d.paths.add(f.utf16().String(), f.utf16().String())
	}
}

// paths maps the prefixes of NT paths to those of DOS paths.
type paths []struct{ nt, dos string }

func (p *paths) add(nt, dos string) {
	if nt == "" || len(*p) == maxVolumes || len(nt)+len(dos) > maxPathBytes {
		return
	}
	// Whole components only: HarddiskVolume1 is no prefix of HarddiskVolume10.
	nt = strings.TrimSuffix(nt, `\`) + `\`
	if dos != "" && !strings.HasSuffix(dos, `\`) {
		dos += `\`
	}
	*p = append(*p, struct{ nt, dos string }{nt, dos})
}

// dos translates path by its longest known prefix, if it has one.
func (p paths) dos(path string) string {
	longest, dos := 0, ""
	for _, prefix := range p {
		if n := len(prefix.nt); n > longest && n <= len(path) && strings.EqualFold(path[:n], prefix.nt) {
			longest, dos = n, prefix.dos
		}
	}
	return dos + path[longest:]
}
