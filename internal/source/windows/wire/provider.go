package wire

import (
	"encoding/binary"
	"fmt"
)

// GUID has the layout of the Windows type, and converts to windows.GUID.
type GUID struct {
	Data1        uint32
	Data2, Data3 uint16
	Data4        [8]byte
}

// GUIDSize is the number of bytes that ReadGUID needs.
const GUIDSize = 16

// ReadGUID decodes a GUID as Windows stores it.
func ReadGUID(b []byte) GUID {
	le := binary.LittleEndian
	return GUID{le.Uint32(b), le.Uint16(b[4:]), le.Uint16(b[6:]), [8]byte(b[8:])}
}

func (g GUID) String() string {
	return fmt.Sprintf("%08x-%04x-%04x-%x-%x", g.Data1, g.Data2, g.Data3, g.Data4[:2], g.Data4[2:])
}

// Provider is a source of records that leaktrace understands.
type Provider uint8

// The providers. Those from Header to StackWalk are the kernel's event classes.
const (
	Other Provider = iota
	Header
	Process
	Thread
	Image
	Object
	Config
	StackWalk
	// ImageIdentity and SystemPaths are added to a file when it is merged.
	ImageIdentity
	SystemPaths
	Lost
	// The rest have manifests; all before are classic.
	Runtime
	Rundown
	Framework
	Win32k
)

var guids = [...]GUID{
	Header:        guid(0x68fdd900, 0x4a3e, 0x11d1, 0x84f4_0000f80464e3),
	Process:       guid(0x3d6fa8d0, 0xfe05, 0x11d0, 0x9dda_00c04fd7ba7c),
	Thread:        guid(0x3d6fa8d1, 0xfe05, 0x11d0, 0x9dda_00c04fd7ba7c),
	Image:         guid(0x2cb15d1d, 0x5fc1, 0x11d2, 0xabe1_00a0c911f518),
	Object:        guid(0x89497f50, 0xeffe, 0x4440, 0x8cf2_ce6b1cdcaca7),
	Config:        guid(0x01853a65, 0x418f, 0x4f36, 0xaefc_dc0f1d2fd235),
	StackWalk:     guid(0xdef2fe46, 0x7bd6, 0x4b80, 0xbd94_f57fe20d0ce3),
	ImageIdentity: guid(0xb3e675d7, 0x2554, 0x4f18, 0x830b_2762732560de),
	SystemPaths:   guid(0x9b79ee91, 0xb5fd, 0x41c0, 0xa243_4248e266e9d0),
	Lost:          guid(0x6a399ae0, 0x4bc6, 0x4de9, 0x870b_3657f8947e7e),
	Runtime:       guid(0xe13c0d23, 0xccbc, 0x4e12, 0x931b_d9cc2eee27e4),
	Rundown:       guid(0xa669021c, 0xc450, 0x4609, 0xa035_5af59af4df18),
	Framework:     guid(0x8e9f5090, 0x2d75, 0x4d03, 0x8a81_e5afbf85daf1),
	Win32k:        guid(0x8c416c79, 0xd49b, 0x4f01, 0xa467_e56d3aa8234c),
}

func guid(data1 uint32, data2, data3 uint16, data4 uint64) GUID {
	g := GUID{Data1: data1, Data2: data2, Data3: data3}
	binary.BigEndian.PutUint64(g.Data4[:], data4)
	return g
}

// GUID returns the provider's or event class's identifier.
func (p Provider) GUID() GUID { return guids[p] }

// ProviderOf returns the provider that g identifies, or Other.
func ProviderOf(g GUID) Provider {
	for p := range guids {
		if guids[p].Data1 == g.Data1 && guids[p] == g {
			return Provider(p)
		}
	}
	return Other
}

// Identify sets Provider and ID from the fields of an EVENT_HEADER.
func (r *Record) Identify(provider GUID, id uint16, opcode uint8) {
	r.Provider, r.ID = ProviderOf(provider), uint16(opcode)
	if r.Provider >= Runtime {
		r.ID = id
	}
}
