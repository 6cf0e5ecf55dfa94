package clr

import (
	"fmt"
	"strings"

	"leaktrace/event"
)

func (d *Decoder) method(phase event.Phase) {
	const dynamic, jitted = 1, 8
	m := &Method{Header: d.record.Header, Phase: phase, ID: d.u64(), Module: d.u64(), Start: event.Address(d.u64()), Size: d.u32(), Token: d.u32()}
	flags := d.u32()
	m.Dynamic, m.Jitted = flags&dynamic != 0, flags&jitted != 0
	const minimal, quick, instrumentedQuick = 1, 3, 6
	tier := flags >> 7 & 7
	m.Unoptimized = tier == minimal || tier == quick || tier == instrumentedQuick
	m.TypeName, m.Name = d.text().String(), d.text().String()
	if d.record.Version >= 2 {
		d.text() // signature
		d.skipInstance()
		m.ReJIT = d.u64()
	}
	d.emit(m)
}

func (d *Decoder) ilMap() {
	m := &ILMap{Header: d.record.Header, Method: d.u64(), ReJIT: d.u64()}
	cold := d.u8() != 0
	count := d.fitting(uint32(d.u16()), 8)
	offsets := make([]int32, 2*count)
	for i := range offsets {
		offsets[i] = int32(d.u32())
	}
	m.IL, m.Native = offsets[:count:count], offsets[count:]
	// The offsets of a method's cold part do not count from Method.Start.
	if !cold {
		d.emit(m)
	}
}

func (d *Decoder) module(phase event.Phase) {
	m := &Module{Header: d.record.Header, Phase: phase, ID: d.u64(), Assembly: d.u64()}
	d.skip(4 + 4) // flags, reserved
	m.Path = d.text().String()
	if d.record.Version >= 2 {
		d.text() // the native image's path
		d.skipInstance()
		m.PDBGUID, m.PDBAge, m.PDBPath = d.guid(), d.u32(), d.text().String()
	}
	d.emit(m)
}

func (d *Decoder) assembly() {
	a := &Assembly{Header: d.record.Header, ID: d.u64()}
	d.skip(8 + 4) // domain, flags
	if d.record.Version >= 1 {
		d.skip(8) // binding
	}
	// The name reads "orders, Version=1.4.0.0, Culture=neutral, PublicKeyToken=null".
	_, rest, _ := strings.Cut(d.text().String(), ", Version=")
	a.Version, _, _ = strings.Cut(rest, ",")
	d.emit(a)
}

func (d *Decoder) runtimeInformation() {
	const framework = 1
	d.skipInstance()
	r := &Runtime{Header: d.record.Header, Framework: d.u16() == framework}
	d.skip(4 * 2) // the class library's version
	r.Version = fmt.Sprintf("%d.%d.%d", d.u16(), d.u16(), d.u16())
	d.skip(2 + 4 + 1) // revision, start-up flags and mode
	r.CommandLine = d.text().String()
	d.emit(r)
}
