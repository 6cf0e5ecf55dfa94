package correlate

import (
	"maps"
	"slices"
	"strings"
	"time"

	"leaktrace/correlate/internal/objects"
	"leaktrace/event"
	"leaktrace/internal/resource"
	"leaktrace/internal/source"
	"leaktrace/internal/table"
)

const (
	// retypeTime is how long after its creation an object may still be given its true type.
	retypeTime = event.Time(10 * time.Millisecond)
	// teardownTime is how long before a process's end its exit destroys its objects.
	teardownTime = event.Time(2 * time.Second)
)

// guiObjects holds the GDI and USER objects of targets. Their tables belong to logon sessions, not to processes.
type guiObjects struct {
	byKey map[guiKey]*guiObject
	// newborn holds the brushes that may yet turn out to be pens.
	newborn []*guiObject
}

type guiKey struct {
	session, value uint32
	gdi            bool
}

type guiObject struct {
	owner *process
	// handle is nil until it is counted.
	handle             *handle
	key                guiKey
	resource, typeName string
	stack              *stack
	made               act
}

func (c *Correlator) guiObject(e *source.GUIObject) {
	g := &c.gui
	if g.byKey == nil {
		// Win32k logs both kinds for every process, or nothing.
		g.byKey, c.capabilities.everywhere = map[guiKey]*guiObject{}, union(c.capabilities.everywhere, []string{resource.GDI.Name, resource.User.Name})
	}
	key := guiKey{e.Session, e.Value, e.Resource == resource.GDI.Name}
	o := g.byKey[key]
	switch {
	case e.Change == source.GUICreated:
		if o != nil {
			c.closeLost(o.owner, c.forget(o))
		}
		c.acquire(e, key)
	case o == nil && e.Change == source.GUIHandedOver && key.gdi:
		c.acquire(e, key) // GetDC borrows from the system's pool
	case o == nil:
		c.destroyOlder(e)
	case e.Change == source.GUIDestroyed:
		c.release(o, e)
	case e.Change != source.GUIHandedOver:
		c.rename(o, e)
	case int32(e.Owner) != o.owner.PID:
		// An icon's bitmaps are made public, and so the icon alone is counted.
		c.release(o, e)
		c.acquire(e, key)
	}
}

func (c *Correlator) acquire(e *source.GUIObject, key guiKey) {
	if e.Owner == 0 || !c.process(e.Owner).target {
		return
	}
	actor := c.actor(&e.Header)
	o := &guiObject{owner: c.process(e.Owner), key: key, resource: e.Resource, typeName: e.Type, stack: c.stack(actor, &e.Header), made: actOf(&e.Header, actor)}
	// A process that makes an object is not on its way out.
	o.owner.settleAll(false)
	if c.gui.byKey[key] = o; e.Type == "Brush" {
		c.gui.newborn = append(c.gui.newborn, o)
	} else {
		c.countGUI(o, table.FromEvent)
	}
}

// countNewborn counts those that can no longer be retyped: their thread has gone on to something else, or time has. With no event it counts all.
func (c *Correlator) countNewborn(next event.Event) {
	c.gui.newborn = slices.DeleteFunc(c.gui.newborn, func(o *guiObject) bool {
		change, isGUI := next.(*source.GUIObject)
		if next != nil && next.Head().Time-o.made.time < retypeTime && (next.Head().TID != o.made.tid || isGUI && change.Change == source.GUIRetyped) {
			return false
		}
		c.countGUI(o, table.FromEvent)
		return true
	})
}

func (c *Correlator) countGUI(o *guiObject, attribution string) {
	if o.handle == nil {
		o.handle = c.newHandle(o.owner.counter(o.stack, o.resource, o.typeName, attribution, ""), uint64(o.key.value), 0)
		c.open(o.owner, o.handle, table.OpCreate, o.made)
	}
}

// forget takes an object out of its table, and returns its lifetime for closing.
func (c *Correlator) forget(o *guiObject) *handle {
	c.countGUI(o, table.FromEvent)
	delete(c.gui.byKey, o.key)
	return o.handle
}

// release waits with what may be the clean-up at exit, which destroys leaked objects by the ordinary path, but from no code of the program's.
func (c *Correlator) release(o *guiObject, e *source.GUIObject) {
	h, actor := c.forget(o), c.actor(&e.Header)
	cause, by := o.owner.causeOfClose(actor, e.TID), actOf(&e.Header, actor)
	if cause != byCode || slices.ContainsFunc(e.Stack, actor.isProgramCode) {
		c.close(o.owner, h, cause, by, 0)
		return
	}
	c.settleDeferred(o.owner)
	o.owner.deferred = append(o.owner.deferred, deferredClose{c.now + teardownTime, func(exited bool) {
		if exited {
			cause = byExit
		}
		c.close(o.owner, h, cause, by, 0)
	}})
}

// isProgramCode is false of the kernel, and of Windows' own libraries.
func (p *process) isProgramCode(a event.Address) bool {
	return int64(a) >= 0 && !slices.ContainsFunc(p.systemCode, func(r objects.Range) bool { return a >= r.Start && a < r.End })
}

func (p *process) noteSystemCode(e *event.Module) {
	path, code := strings.ToLower(e.Path), objects.Range{Start: e.Base, End: e.Base + event.Address(e.Size)}
	p.systemCode = slices.DeleteFunc(p.systemCode, func(r objects.Range) bool { return r == code })
	if inWindows := strings.Contains(path, `\system32\`) || strings.Contains(path, `\syswow64\`); inWindows && e.Phase != event.End && strings.HasSuffix(path, ".dll") {
		p.systemCode = append(p.systemCode, code)
	}
}

func (c *Correlator) rename(o *guiObject, e *source.GUIObject) {
	if e.Change == source.GUIParked {
		actor := c.actor(&e.Header)
		c.close(o.owner, c.forget(o), o.owner.causeOfClose(actor, e.TID), actOf(&e.Header, actor), 0)
		o.handle, o.made, o.key.value = nil, actOf(&e.Header, actor), e.NewValue
		c.countGUI(o, table.FromCache)
	} else {
		delete(c.gui.byKey, o.key)
		o.typeName, o.key.value = e.Type, e.NewValue
	}
	c.gui.byKey[o.key] = o
}

func (c *Correlator) destroyOlder(e *source.GUIObject) {
	if e.Change != source.GUIDestroyed || e.Owner == 0 {
		return
	}
	if p := c.process(e.Owner); p.target && !p.ended {
		c.countClose(p, p.counter(nil, e.Resource, e.Type, table.FromBefore, ""), byCode, 0)
	}
}

func (c *Correlator) guiRemainder(p *process, add func(Row)) {
	var open []*handle
	for _, o := range c.gui.byKey {
		if o.owner == p && o.handle != nil {
			open = append(open, o.handle)
		}
	}
	for _, h := range inOpenOrder(slices.Values(open), len(open)) {
		c.outstandingRows(h, false, add)
	}
}

func (g *guiObjects) dropAll(p *process) {
	maps.DeleteFunc(g.byKey, func(_ guiKey, o *guiObject) bool { return o.owner == p })
}
