/* The kernel's events: who gets them, their payloads, their stacks and the rundowns. Callers hold the lock. */
#include "standin.h"

static const GUID header_class = {0x68fdd900, 0x4a3e, 0x11d1, {0x84, 0xf4, 0x00, 0x00, 0xf8, 0x04, 0x64, 0xe3}};
static const GUID process_class = {0x3d6fa8d0, 0xfe05, 0x11d0, {0x9d, 0xda, 0x00, 0xc0, 0x4f, 0xd7, 0xba, 0x7c}};
static const GUID thread_class = {0x3d6fa8d1, 0xfe05, 0x11d0, {0x9d, 0xda, 0x00, 0xc0, 0x4f, 0xd7, 0xba, 0x7c}};
static const GUID image_class = {0x2cb15d1d, 0x5fc1, 0x11d2, {0xab, 0xe1, 0x00, 0xa0, 0xc9, 0x11, 0xf5, 0x18}};
static const GUID object_class = {0x89497f50, 0xeffe, 0x4440, {0x8c, 0xf2, 0xce, 0x6b, 0x1c, 0xdc, 0xac, 0xa7}};
static const GUID stack_class = {0xdef2fe46, 0x7bd6, 0x4b80, {0xbd, 0x94, 0xf5, 0x7f, 0xe2, 0x0d, 0x0c, 0xe3}};

static const Image kernel_image = {0xFFFFF80000000000, 0x1000000, 0, L"\\SystemRoot\\system32\\ntoskrnl.exe"};
static const ULONG64 kernel_frames[] = {0xFFFFF80000401234, 0xFFFFF80000602345, 0xFFFFF80000203456};

typedef struct { ULONG pid, tid; } Actor;
static const Actor nobody = {-1, -1};
static Actor me(void) { return (Actor){GetCurrentProcessId(), GetCurrentThreadId()}; }

typedef struct { ULONG length; BYTE bytes[4096]; } Payload;

static void put(Payload *p, const void *bytes, size_t n) { memcpy(p->bytes + p->length, bytes, n); p->length += n; }
static void u16(Payload *p, USHORT v) { put(p, &v, 2); }
static void u32(Payload *p, ULONG v) { put(p, &v, 4); }
static void u64(Payload *p, ULONG64 v) { put(p, &v, 8); }
static void text(Payload *p, const WCHAR *s) { put(p, s, 2 * (wcslen(s) + 1)); }
#define PAYLOAD(p) Payload p; p.length = 0

static LONGLONG emit(Session *s, const GUID *class, UCHAR opcode, UCHAR version, Actor actor, const Payload *p) {
    EVENT_HEADER h = {.Flags = EVENT_HEADER_FLAG_CLASSIC_HEADER | EVENT_HEADER_FLAG_64_BIT_HEADER,
        .ThreadId = actor.tid, .ProcessId = actor.pid, .TimeStamp.QuadPart = next_time(), .ProviderId = *class,
        .EventDescriptor = {.Version = version, .Opcode = opcode}};
    log_event(s, &h, NULL, p->bytes, p->length);
    return h.TimeStamp.QuadPart;
}

/* emit_stack logs every fourth stack as separate kernel and user halves. */
static void emit_stack(Session *s, LONGLONG time, const Stack *stack) {
    static ULONG stacks;
    PAYLOAD(p);
    u64(&p, time), u32(&p, me().pid), u32(&p, me().tid);
    put(&p, kernel_frames, sizeof kernel_frames);
    if (++stacks % 4 == 0) {
        emit(s, &stack_class, 32, 2, nobody, &p);
        p.length -= sizeof kernel_frames;
    }
    put(&p, stack->frames, 8 * stack->count);
    emit(s, &stack_class, 32, 2, nobody, &p);
}

static bool wants_stack(const Session *s, const GUID *class, UCHAR opcode) {
    for (ULONG i = 0; i < s->stack_count; i++)
        if (s->stack_events[i].Type == opcode && IsEqualGUID(&s->stack_events[i].EventGuid, class)) return true;
    return false;
}

static bool wants_type(const Session *s, USHORT type) {
    char tag[4];
    for (int i = 0; i < 4; i++) tag[i] = machine->type_names[type][i] ?: ' ';
    for (ULONG i = 0; i < s->tag_count; i++)
        if (memcmp(s->tags[i], tag, 4) == 0) return true;
    return s->tag_count == 0;
}

void log_handle(UCHAR opcode, ULONG value, const Handle *h, const Stack *stack) {
    PAYLOAD(p);
    u64(&p, h->object), u32(&p, value), u16(&p, h->type), text(&p, opcode == CLOSE_HANDLE ? h->name : L"");
    /* silent: as in a container, the mask is accepted and no handle event follows. */
    if (quirk("silent")) return;
    EACH_SESSION(s) {
        if (!(s->masks[HANDLE_GROUP] & HANDLE_BIT) || !wants_type(s, h->type)) continue;
        LONGLONG time = emit(s, &object_class, opcode, 2, me(), &p);
        /* no-kernel-stacks: every stack walk fails. */
        if (stack && wants_stack(s, &object_class, opcode) && !quirk("no-kernel-stacks")) emit_stack(s, time, stack);
    }
}

void log_duplicate(ULONG source, ULONG value, const Handle *h, const Stack *stack) {
    PAYLOAD(p);
    u64(&p, h->object), u32(&p, source), u32(&p, value), u32(&p, self->pid), u16(&p, h->type), u32(&p, self->pid);
    EACH_SESSION(s) {
        if (!(s->masks[HANDLE_GROUP] & HANDLE_BIT) || !wants_type(s, h->type) || quirk("silent")) continue;
        LONGLONG time = emit(s, &object_class, DUPLICATE_HANDLE, 3, me(), &p);
        if (wants_stack(s, &object_class, DUPLICATE_HANDLE) && !quirk("no-kernel-stacks")) emit_stack(s, time, stack);
    }
}

static void emit_process(Session *s, UCHAR opcode, Actor actor, const Process *process) {
    static const BYTE local_system[] = {1, 1, 0, 0, 0, 0, 0, 5, 18, 0, 0, 0};
    char name[MAX_PATH];
    WideCharToMultiByte(CP_ACP, 0, process->name, -1, name, sizeof name, NULL, NULL);
    PAYLOAD(p);
    u64(&p, process->object), u32(&p, process->pid), u32(&p, process->parent), u32(&p, 1);
    u32(&p, opcode == EVENT_TRACE_TYPE_END ? 0 : STILL_ACTIVE), u64(&p, 0), u32(&p, 0);
    u64(&p, process->object + 0x40), u64(&p, 0), put(&p, local_system, sizeof local_system);
    put(&p, name, strlen(name) + 1), text(&p, process->command_line), text(&p, L""), text(&p, L"");
    emit(s, &process_class, opcode, 4, actor, &p);
}

static LONGLONG emit_thread(Session *s, UCHAR opcode, Actor actor, const Process *process, const Thread *thread) {
    PAYLOAD(p);
    u32(&p, process->pid), u32(&p, thread->tid), put(&p, (BYTE[40]){0}, 40);
    u64(&p, thread->start), put(&p, (BYTE[16]){0}, 16), text(&p, thread->name);
    return emit(s, &thread_class, opcode, 3, actor, &p);
}

void log_thread_start(ULONG tid, ULONG64 start, const Stack *stack) {
    EACH_THREAD(t, self) if (!t->tid) {
        *t = (Thread){tid, start};
        EACH_SESSION(s) if (s->masks[0] & EVENT_TRACE_FLAG_THREAD) {
            LONGLONG time = emit_thread(s, EVENT_TRACE_TYPE_START, me(), self, t);
            if (wants_stack(s, &thread_class, EVENT_TRACE_TYPE_START) && !quirk("no-kernel-stacks")) emit_stack(s, time, stack);
        }
        return;
    }
}

void log_thread_end(ULONG tid) {
    EACH_THREAD(t, self) if (t->tid == tid) {
        EACH_SESSION(s) if (s->masks[0] & EVENT_TRACE_FLAG_THREAD) emit_thread(s, EVENT_TRACE_TYPE_END, (Actor){self->pid, tid}, self, t);
        t->tid = 0;
    }
}

static void emit_image(Session *s, UCHAR opcode, Actor actor, ULONG pid, const Image *image) {
    PAYLOAD(p);
    u64(&p, image->base), u64(&p, image->size), u32(&p, pid), u32(&p, 0);
    u32(&p, opcode == EVENT_TRACE_TYPE_LOAD ? image->stamp : 0), u32(&p, 0), u64(&p, image->base);
    put(&p, (BYTE[16]){0}, 16), text(&p, image->path);
    emit(s, &image_class, opcode, 3, actor, &p);
}

void log_image(bool load, const Image *image) {
    EACH_SESSION(s) if (s->masks[0] & EVENT_TRACE_FLAG_IMAGE_LOAD)
        emit_image(s, load ? EVENT_TRACE_TYPE_LOAD : EVENT_TRACE_TYPE_END, me(), self->pid, image);
}

/* describe logs the parts of a process that flags select, at its start or in a rundown. */
static void describe(Session *s, ULONG flags, UCHAR opcode, Actor actor, const Process *process) {
    if (flags & EVENT_TRACE_FLAG_PROCESS) emit_process(s, opcode, actor, process);
    EACH_THREAD(t, process) if (t->tid && (flags & EVENT_TRACE_FLAG_THREAD)) emit_thread(s, opcode, actor, process, t);
    for (ULONG i = 0; (flags & EVENT_TRACE_FLAG_IMAGE_LOAD) && i < process->image_count; i++) {
        bool load = opcode == EVENT_TRACE_TYPE_START;
        emit_image(s, load ? EVENT_TRACE_TYPE_LOAD : opcode, load ? me() : nobody, process->pid, &process->images[i]);
    }
}

void log_process_start(void) {
    EACH_SESSION(s) describe(s, s->masks[0], EVENT_TRACE_TYPE_START, (Actor){self->parent, 0}, self);
}

/* The kernel closes the handles that are left only after the process has ended. */
void log_process_exit(void) {
    EACH_THREAD(t, self) if (t->tid && t->tid != me().tid) log_thread_end(t->tid);
    log_thread_end(me().tid);
    EACH_SESSION(s) if (s->masks[0] & EVENT_TRACE_FLAG_PROCESS) emit_process(s, EVENT_TRACE_TYPE_END, me(), self);
    for (ULONG i = 0; i < MAX_HANDLES && self->handle_count; i++) {
        if (!self->handles[i].object) continue;
        log_handle(CLOSE_HANDLE, 4 * i, &self->handles[i], NULL);
        self->handles[i].object = 0;
        self->handle_count--;
    }
}

static void list_handles(Session *s, const Process *process) {
    for (ULONG i = 0, left = process->handle_count; left && i < MAX_HANDLES; i++) {
        const Handle *h = &process->handles[i];
        if (!h->object) continue;
        left--;
        PAYLOAD(p);
        u64(&p, h->object), u32(&p, process->pid), u32(&p, 4 * i), u16(&p, h->type), text(&p, h->name);
        if (wants_type(s, h->type)) emit(s, &object_class, HANDLE_DC_END, 2, nobody, &p);
    }
}

static void list_types(Session *s) {
    for (USHORT type = 0; type < ARRAYSIZE(machine->type_names); type++) {
        PAYLOAD(p);
        u16(&p, type), u16(&p, 0), text(&p, machine->type_names[type]);
        if (machine->type_names[type][0]) emit(s, &object_class, TYPE_DC_END, 2, nobody, &p);
    }
}

static void rundown(Session *s, UCHAR opcode, ULONG flags, bool handles) {
    EACH_PROCESS(process) {
        describe(s, flags, opcode, nobody, process);
        if (handles) list_handles(s, process);
    }
    if (flags & EVENT_TRACE_FLAG_IMAGE_LOAD) emit_image(s, opcode, nobody, 0, &kernel_image);
    if (handles) list_types(s);
}

static void emit_masks(Session *s, UCHAR opcode) {
    PAYLOAD(p);
    put(&p, s->masks, sizeof s->masks), u32(&p, 70);
    emit(s, &header_class, opcode, 2, me(), &p);
}

/* set_masks replaces all eight words. Handles and types are listed only when their bit is taken away. */
void set_masks(Session *s, const ULONG masks[8]) {
    ULONG removed = s->masks[0] & ~masks[0], added = masks[0] & ~s->masks[0];
    emit_masks(s, 32);
    rundown(s, EVENT_TRACE_TYPE_DC_END, removed, (s->masks[HANDLE_GROUP] & ~masks[HANDLE_GROUP] & HANDLE_BIT) && !quirk("silent"));
    memcpy(s->masks, masks, sizeof s->masks);
    emit_masks(s, 5);
    rundown(s, EVENT_TRACE_TYPE_DC_START, added, false);
    emit(s, &header_class, 8, 2, me(), &(Payload){0});
}

/* StandinFlood logs pairs of a create and a close, with 30-frame stacks, far faster than Wine could make real ones. */
__declspec(dllexport) void StandinFlood(HANDLE model, ULONG pairs) {
    LOCKED;
    Handle h = self->handles[(ULONG_PTR)model / 4];
    Stack stack = {30 - ARRAYSIZE(kernel_frames)};
    for (int i = 0; i < stack.count; i++) stack.frames[i] = self->images[0].base + 0x1000 + 16 * i;
    for (ULONG i = 0; i < pairs; i++) {
        stack.frames[0] = self->images[0].base + 0x1000 + i % 1000;
        h.object = new_object();
        log_handle(CREATE_HANDLE, 0x100000 + 4 * (i % 64), &h, &stack);
        log_handle(CLOSE_HANDLE, 0x100000 + 4 * (i % 64), &h, &stack);
    }
}

/* StandinTracing tells a test program whether any session takes handle events yet. */
__declspec(dllexport) BOOL StandinTracing(void) {
    EACH_SESSION(s) if (s->masks[HANDLE_GROUP] & HANDLE_BIT) return TRUE;
    return FALSE;
}
