/* Writes events to a session's per-CPU buffers. Callers hold the lock. */
#include "standin.h"

LONGLONG next_time(void) {
    LARGE_INTEGER now;
    QueryPerformanceCounter(&now);
    return machine->last_time = max(now.QuadPart, machine->last_time + 1);
}

/* Threads hop between CPUs all the time here, and the last CPU is nearly idle,
 * so that its events wait for the flush timer while the others' buffers fill. */
static int pick_cpu(void) {
    machine->dice = machine->dice * 1664525 + 1013904223;
    ULONG roll = machine->dice >> 24;
    return roll < 2 ? CPUS - 1 : roll % (CPUS - 1);
}

void log_event(Session *s, const EVENT_HEADER *header, const Stack *stack, const void *payload, ULONG length) {
    Ring *ring = &machine->rings[s - machine->sessions][pick_cpu()];
    USHORT frames = stack ? stack->count : 0;
    ULONG size = (sizeof(Entry) + 8 * frames + length + 7) & ~7;
    ULONG at = ring->written % s->ring_bytes;
    ULONG skipped = at + size > s->ring_bytes ? s->ring_bytes - at : 0;
    if (size > s->properties.BufferSize * 1024 || ring->written + skipped + size - ring->read > s->ring_bytes) {
        s->properties.EventsLost++;
        return;
    }
    if (skipped) {
        ((Entry *)(ring->bytes + at))->size = 0;
        at = 0;
    }
    Entry *entry = (Entry *)(ring->bytes + at);
    *entry = (Entry){size, frames, length, *header};
    if (frames) memcpy(entry + 1, stack->frames, 8 * frames);
    memcpy((BYTE *)(entry + 1) + 8 * frames, payload, length);
    __atomic_store_n(&ring->written, ring->written + skipped + size, __ATOMIC_RELEASE);
}
