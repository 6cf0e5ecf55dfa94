package correlate

import (
	"maps"
	"slices"
	"time"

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
	// newborn holds, oldest first, those that may not be counted yet.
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
		g.byKey, c.stated.everywhere = map[guiKey]*guiObject{}, union(c.stated.everywhere, []string{resource.GDI.Name, resource.User.Name})
	}
	c.countNewborn(c.now - retypeTime)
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
	if c.gui.byKey[key] = o; key.gdi {
		c.gui.newborn = append(c.gui.newborn, o)
	} else {
		c.countGUI(o, table.FromEvent)
	}
}

// countNewborn counts those made up to a time.
func (c *Correlator) countNewborn(until event.Time) {
	for g := &c.gui; len(g.newborn) > 0 && g.newborn[0].made.time <= until; g.newborn = g.newborn[1:] {
		c.countGUI(g.newborn[0], table.FromEvent)
	}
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
	if cause != byCode || slices.ContainsFunc(e.Stack, inUserMode) {
		c.close(o.owner, h, cause, by, 0)
		return
	}
	c.settleParting(o.owner)
	o.owner.parting = append(o.owner.parting, parting{c.now + teardownTime, func(exited bool) {
		if exited {
			cause = byExit
		}
		c.close(o.owner, h, cause, by, 0)
	}})
}

func inUserMode(a event.Address) bool { return int64(a) >= 0 }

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
		c.survivorRows(h, false, add)
	}
}

func (g *guiObjects) dropAll(p *process) {
	maps.DeleteFunc(g.byKey, func(_ guiKey, o *guiObject) bool { return o.owner == p })
}
