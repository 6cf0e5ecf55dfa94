/* Redirects win32u's calls, so that the GDI and USER objects that a program really makes are logged.
 * In Wine 8 some of them are no system call stubs and cannot be moved, so their exports and imports are changed instead. */
#include "standin.h"

/* Each call, and what is logged once it has succeeded. */
#define MAKES_GDI(X, name) X(name, log_gdi_creation(result, &stack))
#define GUI_CALLS(X) \
    MAKES_GDI(X, NtGdiCreateBitmap) MAKES_GDI(X, NtGdiCreateCompatibleBitmap) MAKES_GDI(X, NtGdiCreateCompatibleDC) \
    MAKES_GDI(X, NtGdiCreateDIBitmapInternal) MAKES_GDI(X, NtGdiCreateDIBSection) MAKES_GDI(X, NtGdiCreateHalftonePalette) \
    MAKES_GDI(X, NtGdiCreateHatchBrushInternal) MAKES_GDI(X, NtGdiCreatePaletteInternal) MAKES_GDI(X, NtGdiCreatePatternBrushInternal) \
    MAKES_GDI(X, NtGdiCreatePen) MAKES_GDI(X, NtGdiCreateRectRgn) MAKES_GDI(X, NtGdiCreateSolidBrush) MAKES_GDI(X, NtGdiExtCreatePen) \
    MAKES_GDI(X, NtGdiExtCreateRegion) MAKES_GDI(X, NtGdiHfontCreate) MAKES_GDI(X, NtGdiOpenDCW) \
    X(NtGdiDeleteObjectApp, log_gdi_deletion(a, &stack)) \
    X(NtUserCreateWindowEx, log_user_creation(result, WINDOW, &stack)) \
    X(NtUserDestroyWindow, log_user_destruction(a, &stack)) \
    X(NtUserCreateAcceleratorTable, log_user_creation(result, ACCELERATOR, &stack)) \
    X(NtUserDestroyAcceleratorTable, log_user_destruction(a, &stack))

#define DEFINE_GUI_CALL(name, log) \
    static Word (*name##_original)(PARAMETERS); \
    static Word on_##name(PARAMETERS) { \
        Word result = name##_original(ARGUMENTS); \
        if (!self || !(ULONG)result) return result; \
        Stack stack; \
        walk_stack(&stack, name##_original); \
        LOCKED; \
        log; \
        return result; \
    }
GUI_CALLS(DEFINE_GUI_CALL)

#define LIST_GUI_CALL(name, log) {#name, (void **)&name##_original, on_##name},
static const struct { const char *name; void **original, *replacement; } calls[] = {GUI_CALLS(LIST_GUI_CALL)};

void hook_gui(void) {
    BYTE *win32u = (BYTE *)LoadLibraryW(L"win32u.dll");
    for (int i = 0; i < ARRAYSIZE(calls); i++) {
        *calls[i].original = entry_point(L"win32u.dll", calls[i].name);
        redirect_export(win32u, *calls[i].original, calls[i].replacement);
    }
    for (ULONG image = 0; image < self->image_count; image++)
        for (int i = 0; i < ARRAYSIZE(calls); i++) redirect_import((BYTE *)self->images[image].base, *calls[i].original, calls[i].replacement);
}
