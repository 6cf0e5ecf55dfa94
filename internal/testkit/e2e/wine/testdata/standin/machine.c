/* Joins each process to the machine, and takes it off again. */
#include "standin.h"
#include <stdlib.h>

Machine *machine;
Process *self;
static HANDLE mutex;
static char quirks[256], failure[64];

/* A mutex, unlike a spin lock, is released when its holder is killed. */
int lock(void) { return WaitForSingleObject(mutex, INFINITE); }
void unlock(int *held) { ReleaseMutex(mutex); }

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

/* add_images lists the loaded modules under the device paths that the kernel logs. */
static void add_images(void) {
    LIST_ENTRY *head = &NtCurrentTeb()->ProcessEnvironmentBlock->Ldr->InMemoryOrderModuleList;
    for (LIST_ENTRY *at = head->Flink; at != head && self->image_count < MAX_IMAGES; at = at->Flink) {
        LDR_DATA_TABLE_ENTRY *module = CONTAINING_RECORD(at, LDR_DATA_TABLE_ENTRY, InMemoryOrderLinks);
        IMAGE_NT_HEADERS *pe = (void *)((BYTE *)module->DllBase + ((IMAGE_DOS_HEADER *)module->DllBase)->e_lfanew);
        Image *image = &self->images[self->image_count++];
        *image = (Image){(ULONG64)module->DllBase, pe->OptionalHeader.SizeOfImage, pe->FileHeader.TimeDateStamp};
        WCHAR drive[] = {module->FullDllName.Buffer[0], ':', 0};
        QueryDosDeviceW(drive, image->path, MAX_PATH);
        wcsncat(image->path, module->FullDllName.Buffer + 2, MAX_PATH - 1 - wcslen(image->path));
    }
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
    self->first_thread = GetCurrentThreadId();
    self->object = new_object();
    lstrcpynW(self->command_line, GetCommandLineW(), ARRAYSIZE(self->command_line));
    add_images();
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
    mutex = CreateMutexW(NULL, FALSE, L"standin-machine");
    LoadLibraryW(L"win32u.dll");
    if (!machine || !join()) return false;
    install_hooks();
    return true;
}

BOOL WINAPI DllMain(HINSTANCE library, DWORD reason, void *reserved) {
    if (reason == DLL_PROCESS_ATTACH) return attach();
    if (reason == DLL_PROCESS_DETACH && self) {
        LOCKED;
        /* late-teardown: the sources do not say whether it precedes the process's end. */
        if (!quirk("late-teardown")) destroy_gui_objects();
        log_process_exit();
        destroy_gui_objects();
        self->pid = 0;
        self = NULL;
    }
    return TRUE;
}
