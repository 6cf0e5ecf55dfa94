/* A stand-in for Event Tracing for Windows, loaded into every process in place of Wine's
 * sechost.dll. All that Windows keeps in the kernel lives in one mapped file, the "machine",
 * so a session outlives the process that started it.
 *
 * STANDIN_MACHINE  path of that file; without it the library does nothing
 * STANDIN_FAIL     a call and the error it returns in this process, as in StartTraceW=1450
 * STANDIN_QUIRKS   words, each explained where quirk() tests it
 */
#pragma once
#define _WIN32_WINNT 0x0A00
#define _WMI_SOURCE_
#define _EVNT_SOURCE_
#include <windows.h>
#include <winternl.h>
#include <evntrace.h>
#include <evntcons.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Documented values that mingw-w64 10 lacks. */
#ifndef EVENT_FILTER_TYPE_PID
#define EVENT_FILTER_TYPE_PID 0x80000004
#define EVENT_FILTER_TYPE_EXECUTABLE_NAME 0x80000008
#define EVENT_FILTER_TYPE_STACKWALK 0x80001000
#define MAX_EVENT_FILTERS_COUNT 8
#define MAX_EVENT_FILTER_PID_COUNT 8
#define MAX_EVENT_FILTER_EVENT_ID_COUNT 64
#endif
#define INDEPENDENT_SESSION_MODE 0x08000000

enum {
    CPUS = 4,
    RING_BYTES = 64 << 20,
    MAX_SESSIONS = 10,
    FREE_SYSTEM_LOGGERS = 6, /* of eight, two are reserved */
    MAX_PROCESSES = 32,
    MAX_HANDLES = 16384,
    MAX_IMAGES = 400,
    MAX_THREADS = 1024,
    MAX_REGISTRATIONS = 96, /* the runtime has four, and each EventSource one */
    MAX_PROVIDERS = 6,
    MAX_FRAMES = 192,
    MAX_TAGS = 4,
    HANDLE_GROUP = 4,
    HANDLE_BIT = 0x40,
};

enum { CREATE_HANDLE = 32, CLOSE_HANDLE, DUPLICATE_HANDLE, TYPE_DC_END = 37, HANDLE_DC_END = 39 };

/* Entry is one logged event: this header, the frames of its stack item, then its payload. */
typedef struct {
    ULONG size; /* a multiple of 8; 0 sends the reader to the start of the ring */
    USHORT frames, length;
    EVENT_HEADER header;
} Entry;

/* Ring holds one CPU's buffers. Writers hold the machine's lock; the one reader needs none. */
typedef struct {
    volatile ULONG64 written, read;
    BYTE bytes[RING_BYTES];
} Ring;

/* Enablement is one session's interest in one provider. */
typedef struct {
    GUID provider;
    bool on, stacks, stack_filter;
    UCHAR level;
    ULONGLONG any, all;
    LONGLONG since;
    ULONG pid_count, pids[MAX_EVENT_FILTER_PID_COUNT];
    WCHAR names[MAX_EVENT_FILTER_DATA_SIZE / 2];
    struct { BOOLEAN filter_in; UCHAR reserved; USHORT count, ids[MAX_EVENT_FILTER_EVENT_ID_COUNT]; } stack_ids;
} Enablement;

typedef struct {
    volatile enum { FREE, RUNNING, STOPPED } state;
    volatile bool consumed;
    volatile LONG flushes;
    TRACEHANDLE handle;
    WCHAR name[1025];
    EVENT_TRACE_PROPERTIES properties;
    ULONG ring_bytes, masks[8];
    ULONG stack_count, tag_count;
    CLASSIC_EVENT_ID stack_events[256];
    char tags[MAX_TAGS][4];
    Enablement enabled[MAX_PROVIDERS];
} Session;

typedef struct { ULONG64 object; USHORT type; WCHAR name[123]; } Handle;
typedef struct { ULONG64 base, size; ULONG stamp; WCHAR path[MAX_PATH]; } Image;
typedef struct { ULONG tid; ULONG64 start; WCHAR name[48]; } Thread;
typedef struct { GUID provider; volatile LONG changes; LONGLONG since; } Registration;

typedef struct {
    ULONG pid, parent, image_count, registration_count, handle_count;
    ULONG64 object;
    WCHAR name[MAX_PATH], command_line[1024];
    Image images[MAX_IMAGES];
    Thread threads[MAX_THREADS];
    Registration registrations[MAX_REGISTRATIONS];
    Handle handles[MAX_HANDLES]; /* by value / 4 */
} Process;

typedef struct {
    volatile LONG lock_owner;
    ULONG lock_depth;
    LONGLONG last_time;
    ULONG64 last_object;
    ULONG last_session, dice;
    WCHAR type_names[256][32];
    Session sessions[MAX_SESSIONS];
    Process processes[MAX_PROCESSES];
    Ring rings[MAX_SESSIONS][CPUS];
} Machine;

typedef struct { USHORT count; ULONG64 frames[MAX_FRAMES]; } Stack;

/* A hook passes on as many arguments as the longest call has, whatever their types. */
typedef ULONG_PTR Word;
#define PARAMETERS \
    Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k, Word l, Word m, Word n, Word o, Word p, Word q, Word r
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r
typedef struct { BYTE *entry; NTSTATUS (*original)(PARAMETERS); } Hook;

/* HOOK defines the replacement for one of ntdll's system calls, and WRAP puts it in place. */
#define HOOK(name) static Hook name##_hook; static NTSTATUS on_##name(PARAMETERS)
#define WRAP(name) wrap(&name##_hook, #name, on_##name)

#define EACH_SESSION(s) \
    for (Session *s = machine->sessions; s < machine->sessions + MAX_SESSIONS; s++) if (s->state == RUNNING)
#define EACH_PROCESS(p) \
    for (Process *p = machine->processes; p < machine->processes + MAX_PROCESSES; p++) if (p->pid)
#define EACH_THREAD(t, process) \
    for (Thread *t = (Thread *)(process)->threads; t < (process)->threads + MAX_THREADS; t++)

/* LOCKED holds the machine's lock to the end of the block. */
#define LOCKED __attribute__((cleanup(unlock), unused)) int held = lock()
/* MAY_FAIL returns the error that STANDIN_FAIL names for this function. */
#define MAY_FAIL do { ULONG code = injected(__func__); if (code) return code; } while (0)
/* REQUIRE fails a call that breaks the documentation, and says so on stderr for the tests to see. */
#define REQUIRE(condition, code) do { if (!(condition)) return violation(__func__, #condition, code); } while (0)

/* machine.c */
extern Machine *machine;
extern Process *self;
int lock(void);
void unlock(int *);
bool quirk(const char *word);
ULONG injected(const char *call);
ULONG violation(const char *call, const char *rule, ULONG code);
ULONG64 new_object(void);
void leave(void);

/* buffers.c */
LONGLONG next_time(void);
void log_event(Session *, const EVENT_HEADER *, const Stack *, const void *payload, ULONG length);

/* controller.c */
Session *session_by_handle(TRACEHANDLE);
Session *session_by_name(const WCHAR *);
NTSTATUS set_trace_information(const BYTE *information, ULONG length);

/* kernel.c */
void set_masks(Session *, const ULONG masks[8]);
void log_process_start(void);
void log_process_exit(void);
void log_handle(UCHAR opcode, ULONG value, const Handle *, const Stack *);
void log_duplicate(ULONG source, ULONG value, const Handle *, const Stack *);
void log_thread_start(ULONG tid, ULONG64 start, const Stack *);
void log_thread_end(ULONG tid);
void log_image(bool load, const Image *);

/* patch.c */
BYTE *entry_point(const WCHAR *module, const char *name);
void divert(BYTE *entry, void *replacement);
void wrap(Hook *, const char *name, void *replacement);
void redirect_import(BYTE *module, const void *function, void *replacement);
void redirect_export(BYTE *module, const BYTE *function, void *replacement);

/* stack.c */
void prepare_stack_walks(void);
void walk_stack(Stack *, const void *entry);

/* handles.c */
void hook_handles(void);
void report_open(Word value, const Hook *);

/* gui.c */
void hook_gui(void);

/* wine.c */
void mend_wine(void);
void mend_library(BYTE *module);

/* provider.c */
void hook_providers(void);
void notify_providers(const Enablement *);
void log_kernel_provider(const GUID *, USHORT id, ULONGLONG keyword, const Stack *, const void *payload, ULONG length);

/* win32k.c */
enum { WINDOW = 1, ACCELERATOR = 8 };
void log_gdi_creation(ULONG value, const Stack *);
void log_gdi_deletion(ULONG value, const Stack *);
void log_user_creation(ULONG value, ULONG type, const Stack *);
void log_user_destruction(ULONG value, const Stack *);
void destroy_gui_objects(void);
