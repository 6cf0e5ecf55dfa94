/* The calls that deliver a real-time session. Each CPU's buffer is handed over when it is
 * full or when it is flushed, so events arrive up to a second out of order. */
#include "standin.h"

static const GUID header_class = {0x68fdd900, 0x4a3e, 0x11d1, {0x84, 0xf4, 0x00, 0x00, 0xf8, 0x04, 0x64, 0xe3}};
static const GUID lost_class = {0x6a399ae0, 0x4bc6, 0x4de9, {0x87, 0x0b, 0x36, 0x57, 0xf8, 0x94, 0x7e, 0x7e}};

typedef struct {
    volatile bool open, processing;
    EVENT_TRACE_LOGFILEW options;
    WCHAR name[1025];
} Consumer;

static Consumer consumers[8];

static Consumer *consumer_by_handle(TRACEHANDLE handle) {
    return handle >= 1 && handle <= ARRAYSIZE(consumers) && consumers[handle - 1].open ? &consumers[handle - 1] : NULL;
}

static ULONG check_open(const EVENT_TRACE_LOGFILEW *options) {
    REQUIRE(options, ERROR_INVALID_PARAMETER);
    REQUIRE(options->LoggerName && !options->LogFileName, ERROR_BAD_PATHNAME);
    REQUIRE(options->ProcessTraceMode & PROCESS_TRACE_MODE_REAL_TIME, ERROR_INVALID_PARAMETER);
    REQUIRE(options->ProcessTraceMode & PROCESS_TRACE_MODE_EVENT_RECORD, ERROR_INVALID_PARAMETER);
    REQUIRE(options->EventRecordCallback, ERROR_INVALID_PARAMETER);
    return ERROR_SUCCESS;
}

TRACEHANDLE WINAPI OpenTraceW(EVENT_TRACE_LOGFILEW *options) {
    ULONG error = injected(__func__) ?: check_open(options);
    LOCKED;
    for (Consumer *c = consumers; !error && c < consumers + ARRAYSIZE(consumers); c++) {
        if (c->open || c->processing) continue;
        *c = (Consumer){.open = true, .options = *options};
        lstrcpynW(c->name, options->LoggerName, ARRAYSIZE(c->name));
        return c - consumers + 1;
    }
    SetLastError(error ?: ERROR_NO_SYSTEM_RESOURCES);
    return INVALID_PROCESSTRACE_HANDLE;
}

ULONG WINAPI CloseTrace(TRACEHANDLE handle) {
    Consumer *c = consumer_by_handle(handle);
    REQUIRE(c, ERROR_INVALID_HANDLE);
    c->open = false;
    return c->processing ? ERROR_CTX_CLOSE_PENDING : ERROR_SUCCESS;
}

static void deliver(Consumer *c, int cpu, Entry *entry) {
    ULONG64 *frames = (ULONG64 *)(entry + 1), item_data[1 + MAX_FRAMES];
    EVENT_HEADER_EXTENDED_DATA_ITEM item = {
        .ExtType = EVENT_HEADER_EXT_TYPE_STACK_TRACE64, .DataSize = 8 + 8 * entry->frames, .DataPtr = (ULONG64)item_data};
    EVENT_RECORD record = {.EventHeader = entry->header, .UserDataLength = entry->length,
        .UserData = entry->length ? frames + entry->frames : NULL, .UserContext = c->options.Context};
    record.BufferContext.ProcessorNumber = cpu;
    if (entry->frames) {
        item_data[0] = 0; /* MatchId */
        memcpy(item_data + 1, frames, 8 * entry->frames);
        record.EventHeader.Flags |= EVENT_HEADER_FLAG_EXTENDED_INFO;
        record.ExtendedDataCount = 1;
        record.ExtendedData = &item;
    }
    if (!(c->options.ProcessTraceMode & PROCESS_TRACE_MODE_RAW_TIMESTAMP))
        record.EventHeader.TimeStamp.QuadPart += 133000000000000000; /* a FILETIME */
    c->options.EventRecordCallback(&record);
    memset(entry, 0xDD, entry->size); /* a record is valid only during the callback */
}

/* announce delivers an event that the consumer library makes up. Nothing is promised of its time. */
static void announce(Consumer *c, const GUID *class, UCHAR opcode, USHORT length) {
    struct { Entry entry; TRACE_LOGFILE_HEADER payload; } e = {{.size = sizeof e, .length = length}, {.PointerSize = 8}};
    e.entry.header.Flags = EVENT_HEADER_FLAG_CLASSIC_HEADER | EVENT_HEADER_FLAG_64_BIT_HEADER;
    e.entry.header.ProviderId = *class;
    e.entry.header.EventDescriptor.Opcode = opcode;
    GetSystemTimeAsFileTime((FILETIME *)&e.entry.header.TimeStamp);
    deliver(c, 0, &e.entry);
}

/* flush_cpu delivers one buffer's worth if a buffer is full, or everything if forced. */
static bool flush_cpu(Consumer *c, Session *s, int cpu, bool forced) {
    Ring *ring = &machine->rings[s - machine->sessions][cpu];
    ULONG64 written = __atomic_load_n(&ring->written, __ATOMIC_ACQUIRE), at = ring->read;
    ULONG64 end = forced ? written : at + s->properties.BufferSize * 1024;
    if (end > written || end == at) return false;
    while (at < end) {
        Entry *entry = (Entry *)(ring->bytes + at % s->ring_bytes);
        ULONG size = entry->size;
        if (size) deliver(c, cpu, entry);
        at += size ?: s->ring_bytes - at % s->ring_bytes;
    }
    __atomic_store_n(&ring->read, at, __ATOMIC_RELEASE);
    return true;
}

static void pump(Consumer *c, Session *s) {
    ULONG period = 1000 * (s->properties.FlushTimer ?: 1), lost = 0;
    ULONG64 due[CPUS];
    LONG flushes = 0;
    for (int cpu = 0; cpu < CPUS; cpu++) due[cpu] = GetTickCount64() + period * (cpu + 1) / CPUS;
    /* no-header: the documents disagree on whether a real-time consumer gets one. */
    if (!quirk("no-header")) announce(c, &header_class, 0, sizeof(TRACE_LOGFILE_HEADER));
    for (bool last = false; !last && c->open;) {
        last = s->state == STOPPED;
        bool asked = flushes != s->flushes, busy = false;
        flushes += asked;
        for (int cpu = CPUS - 1; cpu >= 0; cpu--) {
            bool timer = GetTickCount64() >= due[cpu];
            if (timer) due[cpu] = GetTickCount64() + period;
            busy |= flush_cpu(c, s, cpu, last || asked || timer);
        }
        if (lost != s->properties.EventsLost) announce(c, &lost_class, 32, 0);
        lost = s->properties.EventsLost;
        if (!busy) Sleep(5);
    }
}

static Session *connect_to(const WCHAR *name) {
    LOCKED;
    Session *s = session_by_name(name);
    if (s) s->consumed = true;
    return s;
}

ULONG WINAPI ProcessTrace(TRACEHANDLE *handles, ULONG count, FILETIME *start, FILETIME *end) {
    MAY_FAIL;
    REQUIRE(handles, ERROR_INVALID_PARAMETER);
    REQUIRE(count > 0 && count <= 64, ERROR_BAD_LENGTH);
    REQUIRE(count == 1, ERROR_WMI_ALREADY_ENABLED);
    Consumer *c = consumer_by_handle(handles[0]);
    REQUIRE(c && !c->processing, ERROR_INVALID_HANDLE);
    Session *s = connect_to(c->name);
    if (!s) return ERROR_WMI_INSTANCE_NOT_FOUND;
    c->processing = true;
    pump(c, s);
    LOCKED;
    c->processing = s->consumed = false;
    if (s->state == STOPPED) s->state = FREE;
    return ERROR_SUCCESS;
}
