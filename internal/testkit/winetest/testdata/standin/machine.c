/* Joins each process to the machine, and takes it off again. */
#include "standin.h"
#include <stdlib.h>

Machine *machine;
Process *self;
static WCHAR devices[26][64];
static char quirks[256], failure[64];

/* A mutex would cost two trips to wineserver an event. A holder that keeps this for ten seconds is taken for killed. */
int lock(void) {
    enum { YIELDS = 8, PATIENCE_MILLIS = 10000 };
    LONG me = GetCurrentThreadId(), last_holder = 0;
    if (machine->lock_owner == me) return ++machine->lock_depth;
    for (ULONG tries = 0;; tries++) {
        LONG holder = InterlockedCompareExchange(&machine->lock_owner, me, 0);
        if (!holder) return machine->lock_depth = 1;
        if (holder != last_holder) tries = 0;
        last_holder = holder;
        if (tries > PATIENCE_MILLIS) InterlockedCompareExchange(&machine->lock_owner, 0, holder);
        Sleep(tries < YIELDS ? 0 : 1);
    }
}

void unlock(int *held) {
    if (--machine->lock_depth == 0) InterlockedExchange(&machine->lock_owner, 0);
}

bool quirk(const char *word) { return quirks[0] && strstr(quirks, word); }

ULONG injected(const char *call) {
    size_t n = strlen(call);
    if (!machine) return ERROR_NOT_SUPPORTED;
    return strncmp(failure, call, n) == 0 && failure[n] == '=' ? atoi(failure + n + 1) : 0;
}

ULONG violation(const char *call, const char *rule, ULONG code) {
    fprintf(stderr, "standin violation: %s requires %s\n", call, rule);
    fflush(stderr);
    return code;
}

ULONG64 new_object(void) { return 0xFFFFC28300000000 + (machine->last_object += 0x80); }

/* add_image lists a module under the device path that the kernel logs. */
static Image *add_image(void *base, const WCHAR *path) {
    if (self->image_count == MAX_IMAGES) return NULL;
    IMAGE_NT_HEADERS *pe = (void *)((BYTE *)base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
    Image *image = &self->images[self->image_count++];
    *image = (Image){(ULONG64)base, pe->OptionalHeader.SizeOfImage, pe->FileHeader.TimeDateStamp};
    wcscpy(image->path, devices[((path[0] | 32) - 'a') % 26u]);
    wcsncat(image->path, path + 2, MAX_PATH - 1 - wcslen(image->path));
    return image;
}

static void add_images(void) {
    for (WCHAR drive[] = L"A:"; drive[0] <= 'Z'; drive[0]++) QueryDosDeviceW(drive, devices[drive[0] - 'A'], 64);
    LIST_ENTRY *head = &NtCurrentTeb()->ProcessEnvironmentBlock->Ldr->InMemoryOrderModuleList;
    for (LIST_ENTRY *at = head->Flink; at != head; at = at->Flink) {
        LDR_DATA_TABLE_ENTRY *module = CONTAINING_RECORD(at, LDR_DATA_TABLE_ENTRY, InMemoryOrderLinks);
        add_image(module->DllBase, module->FullDllName.Buffer);
    }
}

typedef struct { ULONG flags; UNICODE_STRING *path, *name; BYTE *base; ULONG size; } LibraryNotice;

static void CALLBACK on_library(ULONG reason, const LibraryNotice *notice, void *context) {
    enum { LOADED = 1, UNLOADED };
    if (!self) return;
    if (reason == LOADED) mend_library(notice->base);
    LOCKED;
    Image *image = NULL;
    for (ULONG i = 0; i < self->image_count; i++)
        if (self->images[i].base == (ULONG64)notice->base) image = &self->images[i];
    if (reason == LOADED && !image) {
        image = add_image(notice->base, notice->path->Buffer);
        if (image) log_image(true, image);
    } else if (reason == UNLOADED && image) {
        log_image(false, image);
        *image = self->images[--self->image_count];
    }
}

static void watch_libraries(void) {
    NTSTATUS (WINAPI *subscribe)(ULONG, void *, void *, void **) = (void *)entry_point(L"ntdll.dll", "LdrRegisterDllNotification");
    void *cookie;
    subscribe(0, on_library, NULL, &cookie);
}

static bool join(void) {
    LOCKED;
    for (Process *p = machine->processes; !self && p < machine->processes + MAX_PROCESSES; p++)
        if (!p->pid) self = p;
    if (!self) return false;
    PROCESS_BASIC_INFORMATION basic;
    NtQueryInformationProcess(GetCurrentProcess(), ProcessBasicInformation, &basic, sizeof basic, NULL);
    memset(self, 0, offsetof(Process, handles));
    self->pid = GetCurrentProcessId();
    self->parent = basic.InheritedFromUniqueProcessId;
    self->threads[0].tid = GetCurrentThreadId();
    self->object = new_object();
    lstrcpynW(self->command_line, GetCommandLineW(), ARRAYSIZE(self->command_line));
    add_images();
    self->threads[0].start = self->images[0].base + 0x1000;
    wcscpy(self->name, wcsrchr(self->images[0].path, '\\') + 1);
    log_process_start();
    return true;
}

static bool attach(void) {
    WCHAR path[MAX_PATH];
    if (!GetEnvironmentVariableW(L"STANDIN_MACHINE", path, MAX_PATH)) return true;
    GetEnvironmentVariableA("STANDIN_QUIRKS", quirks, sizeof quirks);
    GetEnvironmentVariableA("STANDIN_FAIL", failure, sizeof failure);
    HANDLE file = CreateFileW(path, GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, NULL, OPEN_ALWAYS, 0, NULL);
    HANDLE section = CreateFileMappingW(file, NULL, PAGE_READWRITE, 0, sizeof(Machine), NULL);
    machine = MapViewOfFileEx(section, FILE_MAP_WRITE, 0, 0, 0, (void *)0x600000000000); /* out of the program's way */
    LoadLibraryW(L"win32u.dll");
    if (!machine || !join()) return false;
    prepare_stack_walks();
    hook_handles();
    hook_gui();
    hook_providers();
    mend_wine();
    watch_libraries();
    return true;
}

void leave(void) {
    if (!self) return;
    LOCKED;
    /* late-teardown: the sources do not say whether it precedes the process's end. */
    if (!quirk("late-teardown")) destroy_gui_objects();
    log_process_exit();
    destroy_gui_objects();
    self->pid = 0;
    self = NULL;
}

BOOL WINAPI DllMain(HINSTANCE library, DWORD reason, void *reserved) {
    if (reason == DLL_PROCESS_ATTACH) return attach();
    if (reason == DLL_THREAD_DETACH && self) {
        LOCKED;
        log_thread_end(GetCurrentThreadId());
    }
    if (reason == DLL_PROCESS_DETACH && self) {
        /* The exit has killed the other threads, perhaps one that held the lock. */
        EACH_THREAD(t, self) if (t->tid) InterlockedCompareExchange(&machine->lock_owner, 0, t->tid);
        leave();
    }
    return TRUE;
}
