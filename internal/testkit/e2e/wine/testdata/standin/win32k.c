/* Win32k's events for pens and accelerator tables, which the test programs make and never destroy. Callers hold the lock. */
#include "standin.h"

static const GUID win32k = {0x8c416c79, 0xd49b, 0x4f01, {0xa4, 0x67, 0xe5, 0x6d, 0x3a, 0xa8, 0x23, 0x4c}};
static const ULONGLONG gdi_keyword = 0x10000000000, user_keyword = 0x20000000000;
enum { CREATE_USER = 452, DESTROY_USER, CREATE_GDI = 455, DESTROY_GDI, RENAME_GDI = 458, ACCELERATOR = 8, BRUSH = 16, SESSION = 1 };

static struct { bool pen; ULONG value; } objects[1024];
static int object_count;

static void log_object(USHORT id, bool pen, ULONG value, const Stack *stack) {
    ULONG payload[] = {value, 0, pen ? BRUSH : ACCELERATOR, SESSION, self->pid};
    /* no-win32k: a kernel session does not take this provider. */
    if (!quirk("no-win32k")) log_kernel_provider(&win32k, id, pen ? gdi_keyword : user_keyword, stack, payload, sizeof payload);
}

/* A pen is born a brush, and renamed. */
void log_gui_creation(bool pen, ULONG value, const Stack *stack) {
    if (object_count == ARRAYSIZE(objects)) return;
    ULONG brush = (value & 0xFF00FFFF) | 0x100000, renaming[] = {brush, 0, brush | 0x200000, 0, BRUSH, SESSION, self->pid};
    log_object(pen ? CREATE_GDI : CREATE_USER, pen, pen ? brush : value, stack);
    if (pen && !quirk("no-win32k")) log_kernel_provider(&win32k, RENAME_GDI, gdi_keyword, stack, renaming, sizeof renaming);
    objects[object_count].pen = pen;
    objects[object_count++].value = pen ? renaming[2] : value;
}

/* The exit destroys what is left by the ordinary path, from within ntdll. */
void destroy_gui_objects(void) {
    Stack stack = {1, {(ULONG64)GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "NtTerminateProcess") + 0x14}};
    while (object_count > 0) {
        object_count--;
        log_object(objects[object_count].pen ? DESTROY_GDI : DESTROY_USER, objects[object_count].pen, objects[object_count].value, &stack);
    }
}
