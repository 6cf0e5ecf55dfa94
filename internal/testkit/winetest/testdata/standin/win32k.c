/* Win32k's events for GDI and USER objects. Callers hold the lock. */
#include "standin.h"

static const GUID win32k = {0x8c416c79, 0xd49b, 0x4f01, {0xa4, 0x67, 0xe5, 0x6d, 0x3a, 0xa8, 0x23, 0x4c}};
static const ULONGLONG gdi_keyword = 0x10000000000, user_keyword = 0x20000000000;
enum { CREATE_USER = 452, DESTROY_USER, CREATE_GDI = 455, DESTROY_GDI, RENAME_GDI = 458 };
enum { SURFACE = 5, WINES_BITMAP = 9, BRUSH = 16, SESSION = 1 };

/* A table is indexed by the handle's low word. */
enum { SLOTS = 0x10000 };
typedef struct { ULONG value, type, parent; } Object;
static Object gdi_objects[SLOTS], user_objects[SLOTS];

static void log_payload(USHORT id, const Stack *stack, const ULONG *payload, ULONG length) {
    /* no-win32k: a kernel session does not take this provider. */
    if (!quirk("no-win32k")) log_kernel_provider(&win32k, id, id >= CREATE_GDI ? gdi_keyword : user_keyword, stack, payload, length);
}

static void log_object(USHORT id, ULONG value, ULONG type, const Stack *stack) {
    ULONG payload[] = {value, 0, type, SESSION, self->pid};
    log_payload(id, stack, payload, sizeof payload);
}

static void destroy(Object *object, USHORT id, const Stack *stack) {
    if (object->value) log_object(id, object->value, object->type, stack);
    object->value = 0;
}

void log_gdi_deletion(ULONG value, const Stack *stack) { destroy(&gdi_objects[value % SLOTS], DESTROY_GDI, stack); }

/* A pen is born a brush, and renamed. */
void log_gdi_creation(ULONG value, const Stack *stack) {
    log_gdi_deletion(value, stack); /* a slot that is still taken was freed inside Wine, where no hook sees */
    ULONG type = value >> 16 & 0x1F;
    ULONG born = type == BRUSH ? (value & 0xFF00FFFF) | BRUSH << 16 : value;
    if (type == WINES_BITMAP) type = SURFACE;
    log_object(CREATE_GDI, born, type, stack);
    ULONG renaming[] = {born, 0, value, 0, type, SESSION, self->pid};
    if (born != value) log_payload(RENAME_GDI, stack, renaming, sizeof renaming);
    gdi_objects[value % SLOTS] = (Object){value, type};
}

/* A window takes its children with it. */
void log_user_destruction(ULONG value, const Stack *stack) {
    for (Object *child = user_objects; child < user_objects + SLOTS; child++)
        if (child->value && child->parent == value) log_user_destruction(child->value, stack);
    destroy(&user_objects[value % SLOTS], DESTROY_USER, stack);
}

static ULONG parent_of(ULONG window) {
    Word (WINAPI *ancestor)(Word, UINT) = (void *)entry_point(L"win32u.dll", "NtUserGetAncestor");
    return ancestor(window, GA_PARENT);
}

void log_user_creation(ULONG value, ULONG type, const Stack *stack) {
    Object *object = &user_objects[value % SLOTS];
    destroy(object, DESTROY_USER, stack);
    log_object(CREATE_USER, value, type, stack);
    *object = (Object){value, type, type == WINDOW ? parent_of(value) : 0};
}

/* The exit destroys what is left by the ordinary path, from within ntdll. */
void destroy_gui_objects(void) {
    Stack stack = {1, {(ULONG64)entry_point(L"ntdll.dll", "NtTerminateProcess") + 0x14}};
    for (int i = 0; i < SLOTS; i++) {
        destroy(&gdi_objects[i], DESTROY_GDI, &stack);
        destroy(&user_objects[i], DESTROY_USER, &stack);
    }
}
