package correlate

import "leaktrace/event"

const (
	// rememberedTexts bounds the cache of decoded names.
	rememberedTexts   = 1 << 15
	rememberedObjects = 1 << 13
)

// objectNames carries a name from the close of one handle to the other handles of that object,
// for traces whose end lists none. It remembers the latest closes only.
type objectNames struct {
	closes []namedClose
	texts  map[string]string
}

type namedClose struct {
	object event.Address
	time   event.Time
	name   string
}

func (n *objectNames) slot(object event.Address) *namedClose {
	if n.closes == nil {
		n.closes = make([]namedClose, rememberedObjects)
	}
	const spread = 0x9E3779B97F4A7C15
	return &n.closes[object*spread>>32%rememberedObjects]
}

func (n *objectNames) closed(object event.Address, at event.Time, name string) {
	*n.slot(object) = namedClose{object, at, name}
}

// of names an open handle. Addresses are reused, but not while a handle holds the object, so only a later close counts.
func (n *objectNames) of(h *handle) string {
	if last := n.slot(h.object); h.object != 0 && last.object == h.object && last.time > h.opened.time {
		return last.name
	}
	return ""
}

func (n *objectNames) text(name event.UTF16) string {
	if len(name) == 0 {
		return ""
	}
	text, ok := n.texts[string(name)]
	if !ok {
		if n.texts == nil || len(n.texts) == rememberedTexts {
			n.texts = map[string]string{}
		}
		text = name.String()
		n.texts[string(name)] = text
	}
	return text
}
