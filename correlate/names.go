package correlate

import "leaktrace/event"

// rememberedTexts bounds the cache of decoded names.
const rememberedTexts = 1 << 15

// objectNames carries a name from the close of one handle to the others of the same
// object. Addresses are reused, so a name lasts only while some handle stays open.
type objectNames struct {
	holders map[event.Address]int32
	names   map[event.Address]string
	texts   map[string]string
}

func newObjectNames() objectNames {
	return objectNames{map[event.Address]int32{}, map[event.Address]string{}, map[string]string{}}
}

func (n *objectNames) hold(object event.Address) { n.holders[object]++ }

// release reports whether the object still has a handle.
func (n *objectNames) release(object event.Address) bool {
	if left := n.holders[object] - 1; left > 0 {
		n.holders[object] = left
		return true
	}
	delete(n.holders, object)
	delete(n.names, object)
	return false
}

func (n *objectNames) set(object event.Address, name string) {
	if object != 0 && n.holders[object] > 0 {
		n.names[object] = name
	}
}

func (n *objectNames) of(object event.Address) string { return n.names[object] }

func (n *objectNames) text(name event.UTF16) string {
	if len(name) == 0 {
		return ""
	}
	text, ok := n.texts[string(name)]
	if !ok {
		if len(n.texts) == rememberedTexts {
			clear(n.texts)
		}
		text = name.String()
		n.texts[string(name)] = text
	}
	return text
}
