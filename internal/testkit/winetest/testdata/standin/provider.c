/* User-mode providers: enabling and filtering them, calling them back, and taking their events. */
#include "standin.h"

static struct { PENABLECALLBACK call; void *context; LONG changes_seen; volatile ULONGLONG answered; } callbacks[MAX_REGISTRATIONS];

/* The first part of two providers' GUIDs. */
static const ULONG RUNTIME_PROVIDER = 0xe13c0d23, FRAMEWORK_PROVIDER = 0x8e9f5090;

static const void *write_entry;

static bool in_scope(const Enablement *e, const Process *p) {
    bool pid_listed = e->pid_count == 0, name_listed = e->names[0] == 0;
    /* A filter by pid is applied to the registrations of the moment, and not kept. */
    for (ULONG r = 0; r < p->registration_count; r++)
        if (IsEqualGUID(&p->registrations[r].provider, &e->provider) && p->registrations[r].since < e->since)
            for (ULONG i = 0; i < e->pid_count; i++) pid_listed |= e->pids[i] == p->pid;
    for (const WCHAR *name = e->names; *name; name += *name == ';') {
        size_t n = wcscspn(name, L";");
        name_listed |= n == wcslen(p->name) && _wcsnicmp(name, p->name, n) == 0;
        name += n;
    }
    return pid_listed && name_listed;
}

static Enablement *find(Session *s, const GUID *provider) {
    for (Enablement *e = s->enabled; e < s->enabled + MAX_PROVIDERS; e++)
        if (e->on && IsEqualGUID(&e->provider, provider)) return e;
    return NULL;
}

void notify_providers(const Enablement *e) {
    EACH_PROCESS(p) for (ULONG i = 0; i < p->registration_count; i++)
        if (IsEqualGUID(&p->registrations[i].provider, &e->provider) && in_scope(e, p)) p->registrations[i].changes++;
}

static ULONG read_filter(Enablement *e, const EVENT_FILTER_DESCRIPTOR *f) {
    const void *data = (void *)f->Ptr;
    REQUIRE(data && f->Size && f->Size <= MAX_EVENT_FILTER_DATA_SIZE, ERROR_INVALID_PARAMETER);
    if (f->Type == EVENT_FILTER_TYPE_PID) {
        REQUIRE(!e->pid_count && f->Size % 4 == 0 && f->Size <= sizeof e->pids, ERROR_INVALID_PARAMETER);
        memcpy(e->pids, data, f->Size);
        e->pid_count = f->Size / 4;
    } else if (f->Type == EVENT_FILTER_TYPE_EXECUTABLE_NAME) {
        REQUIRE(!e->names[0] && f->Size % 2 == 0 && ((WCHAR *)data)[f->Size / 2 - 1] == 0, ERROR_INVALID_PARAMETER);
        memcpy(e->names, data, f->Size);
    } else {
        REQUIRE(f->Type == EVENT_FILTER_TYPE_STACKWALK && e->stacks && !e->stack_filter, ERROR_INVALID_PARAMETER);
        REQUIRE(f->Size <= sizeof e->stack_ids, ERROR_INVALID_PARAMETER);
        memcpy(&e->stack_ids, data, f->Size);
        REQUIRE(e->stack_ids.count && f->Size == 4 + 2u * e->stack_ids.count && !e->stack_ids.reserved, ERROR_INVALID_PARAMETER);
        e->stack_filter = true;
    }
    return ERROR_SUCCESS;
}

static ULONG read_parameters(Enablement *e, const ENABLE_TRACE_PARAMETERS *p) {
    REQUIRE(p->Version == ENABLE_TRACE_PARAMETERS_VERSION_2 && !p->ControlFlags, ERROR_INVALID_PARAMETER);
    REQUIRE(p->FilterDescCount <= MAX_EVENT_FILTERS_COUNT && (!p->FilterDescCount || p->EnableFilterDesc), ERROR_INVALID_PARAMETER);
    e->stacks = p->EnableProperty & EVENT_ENABLE_PROPERTY_STACK_TRACE;
    ULONG error = ERROR_SUCCESS;
    for (ULONG i = 0; !error && i < p->FilterDescCount; i++) error = read_filter(e, &p->EnableFilterDesc[i]);
    return error;
}

ULONG WINAPI EnableTraceEx2(TRACEHANDLE handle, const GUID *provider, ULONG control, UCHAR level, ULONGLONG any,
                            ULONGLONG all, ULONG timeout, ENABLE_TRACE_PARAMETERS *parameters) {
    MAY_FAIL;
    REQUIRE(handle && provider && control <= EVENT_CONTROL_CODE_ENABLE_PROVIDER, ERROR_INVALID_PARAMETER);
    REQUIRE(timeout == 0, ERROR_TIMEOUT); /* only the asynchronous form is modelled */
    Enablement wanted = {*provider, control == EVENT_CONTROL_CODE_ENABLE_PROVIDER, .level = level, .any = any ?: ~0ull, .all = all};
    ULONG error = parameters ? read_parameters(&wanted, parameters) : ERROR_SUCCESS;
    if (error) return error;
    LOCKED;
    Session *s = session_by_handle(handle);
    if (!s) return ERROR_WMI_INSTANCE_NOT_FOUND;
    Enablement *e = find(s, provider);
    for (int i = 0; !e && i < MAX_PROVIDERS; i++)
        if (!s->enabled[i].on) e = &s->enabled[i];
    if (!e) return ERROR_NO_SYSTEM_RESOURCES;
    if (e->on) notify_providers(e);
    wanted.since = next_time();
    *e = wanted; /* each call replaces the filters of the last */
    if (e->on) notify_providers(e);
    return ERROR_SUCCESS;
}

/* Besides the processes that registered a provider, Windows lists a placeholder for one that a session enabled beforehand. */
ULONG WINAPI EnumerateTraceGuidsEx(TRACE_QUERY_INFO_CLASS class, void *in, ULONG in_size, void *out, ULONG out_size, ULONG *needed) {
    MAY_FAIL;
    REQUIRE(class == TraceGuidQueryInfo && in && in_size == sizeof(GUID) && needed && (out || !out_size), ERROR_INVALID_PARAMETER);
    struct {
        TRACE_GUID_INFO head;
        struct { TRACE_PROVIDER_INSTANCE_INFO info; TRACE_ENABLE_INFO enabled; } instances[MAX_PROCESSES + MAX_SESSIONS];
    } answer = {0};
    ULONG n = 0, stride = sizeof answer.instances[0];
    LOCKED;
    EACH_SESSION(s) if (find(s, in))
        answer.instances[n++].info = (TRACE_PROVIDER_INSTANCE_INFO){stride, 1, 0, TRACE_PROVIDER_FLAG_PRE_ENABLE};
    EACH_PROCESS(p) for (ULONG i = 0; i < p->registration_count; i++)
        if (IsEqualGUID(&p->registrations[i].provider, in)) answer.instances[n++].info = (TRACE_PROVIDER_INSTANCE_INFO){stride, 1, p->pid};
    if (!n) return ERROR_WMI_GUID_NOT_FOUND;
    answer.head.InstanceCount = n;
    answer.instances[n - 1].info.NextOffset = 0;
    *needed = sizeof answer.head + n * stride;
    if (out_size < *needed) return ERROR_INSUFFICIENT_BUFFER;
    memcpy(out, &answer, *needed);
    return ERROR_SUCCESS;
}

/* call_back gives a provider the sum of what all sessions want of it. */
static void call_back(ULONG i) {
    UCHAR level = 0;
    ULONGLONG any = 0;
    {
        LOCKED;
        callbacks[i].changes_seen = self->registrations[i].changes;
        EACH_SESSION(s) {
            Enablement *e = find(s, &self->registrations[i].provider);
            if (e && in_scope(e, self)) level = max(level, e->level), any |= e->any;
        }
    }
    if (callbacks[i].call) callbacks[i].call(&(GUID){0}, any != 0, level, any, 0, NULL, callbacks[i].context);
    callbacks[i].answered |= any;
}

static DWORD WINAPI watch_registrations(void *unused) {
    for (;; Sleep(10))
        for (ULONG i = 0; self && i < self->registration_count; i++)
            if (self->registrations[i].changes != callbacks[i].changes_seen) call_back(i);
    return 0;
}

/* The callback runs without the machine's lock, since the runtime's takes its own locks and may collect. */
ULONG WINAPI EventRegister(const GUID *provider, PENABLECALLBACK callback, void *context, REGHANDLE *handle) {
    MAY_FAIL;
    REQUIRE(provider && handle && self->registration_count < MAX_REGISTRATIONS, ERROR_INVALID_PARAMETER);
    ULONG i;
    bool enabled = false;
    {
        LOCKED;
        i = self->registration_count;
        self->registrations[i] = (Registration){*provider, 0, next_time()};
        callbacks[i].call = callback;
        callbacks[i].context = context;
        *handle = self->registration_count = i + 1;
        EACH_SESSION(s) enabled |= find(s, provider) && in_scope(find(s, provider), self);
    }
    if (enabled) call_back(i);
    if (i == 0) CloseHandle(CreateThread(NULL, 0, watch_registrations, NULL, 0, NULL));
    /* slow-runtime: the runtime goes no further in its start-up until it has been asked for its heap. */
    if (provider->Data1 == RUNTIME_PROVIDER && quirk("slow-runtime")) {
        enum { COLLECT_KEYWORD = 0x800000 };
        fprintf(stderr, "the runtime is starting\n");
        fflush(stderr);
        while (!(callbacks[i].answered & COLLECT_KEYWORD)) Sleep(10);
    }
    return ERROR_SUCCESS;
}

ULONG WINAPI EventUnregister(REGHANDLE handle) {
    if (!self) return ERROR_SUCCESS;
    REQUIRE(handle >= 1 && handle <= self->registration_count, ERROR_INVALID_HANDLE);
    LOCKED;
    self->registrations[handle - 1].provider = (GUID){0};
    return ERROR_SUCCESS;
}

static bool wants(const Enablement *e, const EVENT_DESCRIPTOR *d) {
    bool keyword = !d->Keyword || ((d->Keyword & e->any) && (d->Keyword & e->all) == e->all);
    return in_scope(e, self) && keyword && (!e->level || d->Level <= e->level);
}

static bool wants_stack(const Enablement *e, USHORT id) {
    bool listed = false;
    for (int i = 0; i < e->stack_ids.count; i++) listed |= e->stack_ids.ids[i] == id;
    /* no-stack-items: the kernel cannot walk this process's stacks. */
    return e->stacks && (!e->stack_filter || listed == !!e->stack_ids.filter_in) && !quirk("no-stack-items");
}

ULONG WINAPI EventWrite(REGHANDLE handle, const EVENT_DESCRIPTOR *descriptor, ULONG count, EVENT_DATA_DESCRIPTOR *parts) {
    static BYTE payload[0xFFFF - sizeof(EVENT_HEADER)];
    if (!self) return ERROR_SUCCESS;
    REQUIRE(handle >= 1 && handle <= self->registration_count, ERROR_INVALID_HANDLE);
    REQUIRE(descriptor && (parts || !count), ERROR_INVALID_PARAMETER);
    Stack stack = {0};
    bool walk = false;
    EACH_SESSION(s) {
        Enablement *e = find(s, &self->registrations[handle - 1].provider);
        walk |= e && wants_stack(e, descriptor->Id);
    }
    if (walk) walk_stack(&stack, write_entry);
    LOCKED;
    ULONG length = 0;
    for (ULONG i = 0; i < count; length += parts[i++].Size) {
        REQUIRE(length + parts[i].Size <= sizeof payload, ERROR_ARITHMETIC_OVERFLOW);
        memcpy(payload + length, (void *)parts[i].Ptr, parts[i].Size);
    }
    /* wow64: this process passes for a 32-bit one. */
    EVENT_HEADER h = {.Flags = quirk("wow64") ? EVENT_HEADER_FLAG_32_BIT_HEADER : EVENT_HEADER_FLAG_64_BIT_HEADER,
        .ThreadId = GetCurrentThreadId(), .ProcessId = self->pid,
        .ProviderId = self->registrations[handle - 1].provider, .EventDescriptor = *descriptor};
    EACH_SESSION(s) {
        Enablement *e = find(s, &h.ProviderId);
        /* no-user-events: a system logger that takes only the kernel's events. */
        if (!e || !wants(e, descriptor) || quirk("no-user-events")) continue;
        /* no-timer-events: FrameworkEventSource's events do not come. */
        if (h.ProviderId.Data1 == FRAMEWORK_PROVIDER && quirk("no-timer-events")) continue;
        /* full-neighbour: another tool's session cannot take the event, so only independent ones get it. */
        if (quirk("full-neighbour") && !(s->properties.LogFileMode & INDEPENDENT_SESSION_MODE)) continue;
        h.TimeStamp.QuadPart = next_time();
        log_event(s, &h, wants_stack(e, descriptor->Id) ? &stack : NULL, payload, length);
    }
    return ERROR_SUCCESS;
}

ULONG WINAPI EventWriteTransfer(REGHANDLE handle, const EVENT_DESCRIPTOR *descriptor, const GUID *activity, const GUID *related,
                                ULONG count, EVENT_DATA_DESCRIPTOR *parts) {
    return EventWrite(handle, descriptor, count, parts);
}

void hook_providers(void) {
    write_entry = entry_point(L"ntdll.dll", "EtwEventWrite");
    divert(entry_point(L"ntdll.dll", "EtwEventRegister"), EventRegister);
    divert(entry_point(L"ntdll.dll", "EtwEventUnregister"), EventUnregister);
    divert(entry_point(L"ntdll.dll", "EtwEventWrite"), EventWrite);
    divert(entry_point(L"ntdll.dll", "EtwEventWriteTransfer"), EventWriteTransfer);
}

/* A filter by process leaves a kernel-mode provider off. Callers hold the lock. */
void log_kernel_provider(const GUID *provider, USHORT id, ULONGLONG keyword, const Stack *stack, const void *payload, ULONG length) {
    EVENT_HEADER h = {.Flags = EVENT_HEADER_FLAG_64_BIT_HEADER, .ThreadId = GetCurrentThreadId(), .ProcessId = self->pid,
        .ProviderId = *provider, .EventDescriptor = {.Id = id, .Level = 4, .Keyword = keyword}};
    EACH_SESSION(s) {
        Enablement *e = find(s, provider);
        if (!e || e->pid_count || e->names[0] || !wants(e, &h.EventDescriptor)) continue;
        h.TimeStamp.QuadPart = next_time();
        log_event(s, &h, wants_stack(e, id) ? stack : NULL, payload, length);
    }
}
