/* The three ways in which a call is redirected: at a function's entry, in a module's imports, and in its exports. */
#include "standin.h"

enum {
    JUMP_BYTES = 12,
    STUB_BYTES = 32, /* Wine's system call stubs are this long and run from any address */
};

static void overwrite(void *at, const void *bytes, size_t n) {
    DWORD protection;
    VirtualProtect(at, n, PAGE_EXECUTE_READWRITE, &protection);
    memcpy(at, bytes, n);
    VirtualProtect(at, n, protection, &protection);
}

BYTE *entry_point(const WCHAR *module, const char *name) { return (BYTE *)GetProcAddress(GetModuleHandleW(module), name); }

/* divert replaces a function for good. */
void divert(BYTE *entry, void *replacement) {
    BYTE jump[JUMP_BYTES] = {0x48, 0xB8, [10] = 0xFF, 0xE0}; /* mov rax, replacement; jmp rax */
    memcpy(jump + 2, &replacement, sizeof replacement);
    overwrite(entry, jump, sizeof jump);
}

/* wrap diverts one of ntdll's system calls, and keeps a copy of it for the replacement to call. */
void wrap(Hook *hook, const char *name, void *replacement) {
    hook->entry = entry_point(L"ntdll.dll", name);
    void *copy = VirtualAlloc(NULL, STUB_BYTES, MEM_COMMIT, PAGE_EXECUTE_READWRITE);
    hook->original = memcpy(copy, hook->entry, STUB_BYTES);
    divert(hook->entry, replacement);
}

/* directory gives nothing for an assembly that has only IL, whose header is that of a 32-bit image. */
static void *directory(BYTE *module, int index) {
    IMAGE_NT_HEADERS *pe = (void *)(module + ((IMAGE_DOS_HEADER *)module)->e_lfanew);
    if (pe->OptionalHeader.Magic != IMAGE_NT_OPTIONAL_HDR64_MAGIC) return NULL;
    DWORD at = pe->OptionalHeader.DataDirectory[index].VirtualAddress;
    return at ? module + at : NULL;
}

void redirect_import(BYTE *module, const void *function, void *replacement) {
    for (IMAGE_IMPORT_DESCRIPTOR *d = directory(module, IMAGE_DIRECTORY_ENTRY_IMPORT); d && d->Name; d++)
        for (void **slot = (void **)(module + d->FirstThunk); *slot; slot++)
            if (*slot == function) overwrite(slot, &replacement, sizeof replacement);
}

/* An export is a 32-bit offset from its module, so it leads to a jump that lies just above. */
void redirect_export(BYTE *module, const BYTE *function, void *replacement) {
    enum { GRANULARITY = 0x10000 };
    BYTE *jump = NULL;
    for (BYTE *at = module; !jump; at += GRANULARITY) jump = VirtualAlloc(at, JUMP_BYTES, MEM_RESERVE | MEM_COMMIT, PAGE_EXECUTE_READWRITE);
    divert(jump, replacement);
    DWORD offset = jump - module;
    IMAGE_EXPORT_DIRECTORY *exports = directory(module, IMAGE_DIRECTORY_ENTRY_EXPORT);
    DWORD *functions = (DWORD *)(module + exports->AddressOfFunctions);
    for (DWORD i = 0; i < exports->NumberOfFunctions; i++)
        if (module + functions[i] == function) overwrite(&functions[i], &offset, sizeof offset);
}
