package decode

import (
	"cmp"
	"strconv"

	"leaktrace/event"
	"leaktrace/internal/resource"
	"leaktrace/internal/source"
	"leaktrace/internal/source/windows/wire"
)

// The manifest names no type. These are the kernel's own numbers, as ReactOS lists them.
var (
	gdiTypes = map[uint32]string{
		1: "DC", 4: "Region", 5: "Bitmap", 6: "Metafile", 7: "Path", 8: "Palette", 9: "ColorSpace", 10: "Font",
		11: "RealizedFont", 14: "ColorTransform", 15: "Sprite", 16: "Brush",
	}
	userTypes = map[uint32]string{
		1: "Window", 2: "Menu", 3: "Icon", 4: "DeferredPosition", 5: "Hook", 6: "ClipboardData", 7: "CallProcedure", 8: "Accelerator",
		9: "DDEAccess", 10: "DDEConversation", 11: "DDETransaction", 12: "Monitor", 13: "KeyboardLayout", 14: "KeyboardFile",
		15: "WinEventHook", 16: "Timer", 17: "InputContext", 18: "RawInputData", 19: "RawInputDevice", 20: "Touch", 21: "Gesture",
	}
	// refinedTypes goes by bits 16 to 22 of a GDI handle.
	refinedTypes = map[uint32]string{0x30: "Pen", 0x50: "Pen"}
)

// nobody owns a GDI object that is back in the system's pool.
const nobody = 0x80000012

func isGUIEvent(r *wire.Record) bool {
	return r.Provider == wire.Win32k && r.ID >= wire.IDCreateUser && r.ID <= wire.IDRenameGDI
}

func (d *Decoder) takeGUI(r *wire.Record) {
	if isGUIEvent(r) {
		d.hold(r, r.ID != wire.IDRenameGDI && r.ID != wire.IDUserOwner)
		d.window.link(r.TID)
	}
}

func (d *Decoder) emitGUI(e *entry, header *event.Header, f *fields) bool {
	o := &d.gui
	*o = source.GUIObject{Header: *header, Resource: resource.User.Name, Value: uint32(f.pointer())}
	names := userTypes
	if e.id >= wire.IDCreateGDI {
		o.Resource, names = resource.GDI.Name, gdiTypes
	}
	switch o.NewValue = o.Value; e.id {
	case wire.IDDestroyUser, wire.IDDestroyGDI:
		o.Change = source.GUIDestroyed
	case wire.IDUserOwner, wire.IDGDIOwner:
		o.Change = source.GUIHandedOver
	case wire.IDRenameGDI:
		// The cache changes only the count of reuses, in the top byte.
		if o.NewValue, o.Change = uint32(f.pointer()), source.GUIRetyped; uint8(o.Value>>16) == uint8(o.NewValue>>16) && o.Value != o.NewValue {
			o.Change = source.GUIParked
		}
	}
	number := f.uint32()
	if o.Session, o.Owner = f.uint32(), f.pid(); o.Owner == nobody {
		o.Owner = 0
	}
	if f.short {
		return false
	}
	if o.Type = names[number]; o.Type == "" {
		o.Type = "Type" + strconv.FormatUint(uint64(number), 10)
	} else if o.Type == "Brush" {
		o.Type = cmp.Or(refinedTypes[o.NewValue>>16&0x7F], o.Type)
	}
	d.sink(o)
	return true
}
