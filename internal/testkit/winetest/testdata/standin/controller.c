/* The calls that start, configure, query and stop sessions. */
#include "standin.h"

static const GUID kernel_logger = {0x9e814aad, 0x3204, 0x11d2, {0x9a, 0x82, 0x00, 0x60, 0x08, 0xa8, 0x69, 0x39}};

Session *session_by_handle(TRACEHANDLE handle) {
    EACH_SESSION(s) if (s->handle == handle) return s;
    return NULL;
}

Session *session_by_name(const WCHAR *name) {
    EACH_SESSION(s) if (_wcsicmp(s->name, name) == 0) return s;
    return NULL;
}

static bool is_system(const EVENT_TRACE_PROPERTIES *p) { return p->LogFileMode & EVENT_TRACE_SYSTEM_LOGGER_MODE; }

static bool offset_valid(const EVENT_TRACE_PROPERTIES *p, ULONG offset) {
    return offset == 0 || (offset >= sizeof *p && offset < p->Wnode.BufferSize);
}

static bool name_fits(const EVENT_TRACE_PROPERTIES *p, const WCHAR *name) {
    return p->LoggerNameOffset + 2 * (wcslen(name) + 1) <= p->Wnode.BufferSize;
}

static ULONG check_block(const EVENT_TRACE_PROPERTIES *p) {
    REQUIRE(p && (ULONG_PTR)p % 8 == 0, ERROR_INVALID_PARAMETER);
    REQUIRE(p->Wnode.BufferSize >= sizeof *p, ERROR_BAD_LENGTH);
    REQUIRE(offset_valid(p, p->LoggerNameOffset) && offset_valid(p, p->LogFileNameOffset), ERROR_INVALID_PARAMETER);
    return ERROR_SUCCESS;
}

static ULONG check_start(const WCHAR *name, const EVENT_TRACE_PROPERTIES *p) {
    REQUIRE(name && *name && wcslen(name) <= 1024, ERROR_INVALID_PARAMETER);
    REQUIRE(p->LoggerNameOffset && name_fits(p, name), ERROR_BAD_LENGTH);
    REQUIRE(p->Wnode.Flags & WNODE_FLAG_TRACED_GUID, ERROR_INVALID_PARAMETER);
    REQUIRE(p->Wnode.ClientContext == 1, ERROR_INVALID_PARAMETER); /* the only clock modelled */
    REQUIRE(!IsEqualGUID(&p->Wnode.Guid, &kernel_logger), ERROR_INVALID_PARAMETER);
    REQUIRE((p->LogFileMode & EVENT_TRACE_REAL_TIME_MODE) && !p->LogFileNameOffset, ERROR_BAD_PATHNAME);
    REQUIRE(!(p->LogFileMode & EVENT_TRACE_PRIVATE_LOGGER_MODE), ERROR_INVALID_PARAMETER);
    REQUIRE(!is_system(p) || !(p->LogFileMode & EVENT_TRACE_USE_PAGED_MEMORY), ERROR_INVALID_PARAMETER);
    REQUIRE(is_system(p) || !p->EnableFlags, ERROR_INVALID_PARAMETER);
    REQUIRE(!(p->EnableFlags & EVENT_TRACE_FLAG_EXTENSION), ERROR_INVALID_PARAMETER);
    REQUIRE(p->BufferSize >= 4 && p->BufferSize <= 1024, ERROR_INVALID_PARAMETER);
    REQUIRE(p->MaximumBuffers >= p->MinimumBuffers, ERROR_INVALID_PARAMETER);
    return ERROR_SUCCESS;
}

ULONG WINAPI StartTraceW(TRACEHANDLE *handle, const WCHAR *name, EVENT_TRACE_PROPERTIES *p) {
    MAY_FAIL;
    REQUIRE(handle, ERROR_INVALID_PARAMETER);
    *handle = 0;
    ULONG error = check_block(p) ?: check_start(name, p);
    if (error) return error;
    if (quirk("not-elevated")) return ERROR_ACCESS_DENIED;
    LOCKED;
    int system_loggers = 0;
    EACH_SESSION(other) {
        if (_wcsicmp(other->name, name) == 0 || IsEqualGUID(&other->properties.Wnode.Guid, &p->Wnode.Guid))
            return ERROR_ALREADY_EXISTS;
        system_loggers += is_system(&other->properties);
    }
    int slot = 0;
    while (slot < MAX_SESSIONS && machine->sessions[slot].state != FREE) slot++;
    if (slot == MAX_SESSIONS || (is_system(p) && system_loggers == FREE_SYSTEM_LOGGERS)) return ERROR_NO_SYSTEM_RESOURCES;

    Session *s = &machine->sessions[slot];
    *s = (Session){.state = RUNNING, .handle = ++machine->last_session, .properties = *p};
    *handle = p->Wnode.HistoricalContext = s->properties.Wnode.HistoricalContext = s->handle;
    wcscpy(s->name, name);
    wcscpy((WCHAR *)((BYTE *)p + p->LoggerNameOffset), name);
    /* few-buffers: the system grants only the two buffers per CPU that it must. */
    ULONG64 buffers = quirk("few-buffers") ? 2 : max(p->MaximumBuffers / CPUS, 2);
    s->ring_bytes = min(buffers * p->BufferSize * 1024, RING_BYTES);
    for (int cpu = 0; cpu < CPUS; cpu++) machine->rings[slot][cpu].written = machine->rings[slot][cpu].read = 0;
    if (is_system(p)) set_masks(s, (ULONG[8]){p->EnableFlags});
    return ERROR_SUCCESS;
}

static ULONG describe(const Session *s, EVENT_TRACE_PROPERTIES *p) {
    EVENT_TRACE_PROPERTIES asked = *p;
    *p = s->properties;
    p->Wnode.BufferSize = asked.Wnode.BufferSize;
    p->LoggerNameOffset = asked.LoggerNameOffset;
    p->LogFileNameOffset = asked.LogFileNameOffset;
    if (!name_fits(p, s->name)) return ERROR_MORE_DATA;
    if (p->LoggerNameOffset) wcscpy((WCHAR *)((BYTE *)p + p->LoggerNameOffset), s->name);
    return ERROR_SUCCESS;
}

static void stop(Session *s) {
    if (is_system(&s->properties)) set_masks(s, (ULONG[8]){0});
    s->state = s->consumed ? STOPPED : FREE;
    for (Enablement *e = s->enabled; e < s->enabled + MAX_PROVIDERS; e++)
        if (e->on) notify_providers(e);
}

ULONG WINAPI ControlTraceW(TRACEHANDLE handle, const WCHAR *name, EVENT_TRACE_PROPERTIES *p, ULONG control) {
    MAY_FAIL;
    ULONG error = check_block(p);
    if (error) return error;
    REQUIRE(handle || name, ERROR_INVALID_PARAMETER);
    REQUIRE(control == EVENT_TRACE_CONTROL_QUERY || control == EVENT_TRACE_CONTROL_STOP || control == EVENT_TRACE_CONTROL_FLUSH,
            ERROR_INVALID_PARAMETER);
    /* slow-stop: the rundown of a machine with very many handles. */
    if (control == EVENT_TRACE_CONTROL_STOP && quirk("slow-stop") && name && session_by_name(name)) Sleep(10 * 60 * 1000);
    LOCKED;
    Session *s = name ? session_by_name(name) : session_by_handle(handle);
    if (!s) return ERROR_WMI_INSTANCE_NOT_FOUND;
    if (quirk("not-elevated")) return ERROR_ACCESS_DENIED;
    if (control == EVENT_TRACE_CONTROL_FLUSH) s->flushes++;
    if (control == EVENT_TRACE_CONTROL_STOP) stop(s);
    return describe(s, p);
}

ULONG WINAPI QueryAllTracesW(EVENT_TRACE_PROPERTIES **blocks, ULONG room, ULONG *count) {
    MAY_FAIL;
    REQUIRE(blocks && count && room > 0 && room <= 64, ERROR_INVALID_PARAMETER);
    LOCKED;
    *count = 0;
    EACH_SESSION(s) {
        ULONG error = *count < room ? check_block(blocks[*count]) ?: describe(s, blocks[*count]) : 0;
        if (error) return error;
        ++*count;
    }
    return *count > room ? ERROR_MORE_DATA : ERROR_SUCCESS;
}

ULONG WINAPI TraceSetInformation(TRACEHANDLE handle, TRACE_INFO_CLASS class, void *information, ULONG length) {
    MAY_FAIL;
    LOCKED;
    Session *s = session_by_handle(handle);
    REQUIRE(s && is_system(&s->properties) && information, ERROR_INVALID_PARAMETER);
    REQUIRE(class == TraceStackTracingInfo || class == TraceSystemTraceEnableFlagsInfo, ERROR_NOT_SUPPORTED);
    if (class == TraceStackTracingInfo) {
        REQUIRE(length % sizeof(CLASSIC_EVENT_ID) == 0 && length <= sizeof s->stack_events, ERROR_BAD_LENGTH);
        memcpy(s->stack_events, information, length);
        s->stack_count = length / sizeof(CLASSIC_EVENT_ID);
        return ERROR_SUCCESS;
    }
    REQUIRE(length % 4 == 0 && length <= sizeof s->masks, ERROR_BAD_LENGTH);
    ULONG masks[8] = {0};
    memcpy(masks, information, length);
    /* native-mask-only: this call drops the handle bit without a word. */
    if (quirk("native-mask-only")) masks[HANDLE_GROUP] = 0;
    set_masks(s, masks);
    return ERROR_SUCCESS;
}

ULONG WINAPI TraceQueryInformation(TRACEHANDLE handle, TRACE_INFO_CLASS class, void *information, ULONG length, ULONG *used) {
    MAY_FAIL;
    LOCKED;
    Session *s = session_by_handle(handle);
    REQUIRE(s && information, ERROR_INVALID_PARAMETER);
    REQUIRE(class == TraceSystemTraceEnableFlagsInfo, ERROR_NOT_SUPPORTED);
    REQUIRE(length >= sizeof s->masks, ERROR_BAD_LENGTH);
    memcpy(information, s->masks, sizeof s->masks);
    if (used) *used = sizeof s->masks;
    return ERROR_SUCCESS;
}

/* set_trace_information is NtSetSystemInformation(SystemPerformanceTraceInformation). */
NTSTATUS set_trace_information(const BYTE *information, ULONG length) {
    enum { GROUP_MASK = 1, OBJECT_TYPE_FILTER = 17, HEAD = 16 };
    if (injected("NtSetSystemInformation")) return STATUS_INVALID_PARAMETER;
    REQUIRE(length > HEAD && (ULONG_PTR)information % 8 == 0, STATUS_INVALID_PARAMETER);
    LOCKED;
    ULONG class = *(ULONG *)information, size = length - HEAD;
    Session *s = session_by_handle(*(TRACEHANDLE *)(information + 8));
    REQUIRE(s && is_system(&s->properties), STATUS_INVALID_PARAMETER);
    if (class == GROUP_MASK) {
        REQUIRE(size == sizeof s->masks, STATUS_INVALID_PARAMETER);
        set_masks(s, (const ULONG *)(information + HEAD));
        return 0;
    }
    REQUIRE(class == OBJECT_TYPE_FILTER && size % 4 == 0 && size <= sizeof s->tags, STATUS_INVALID_PARAMETER);
    memcpy(s->tags, information + HEAD, size);
    s->tag_count = size / 4;
    return 0;
}
