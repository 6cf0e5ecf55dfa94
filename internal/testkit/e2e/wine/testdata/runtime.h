/* A scripted .NET Framework 4.8 runtime. Its handles, threads, stacks and enable callbacks are
 * real; its "jitted" methods are small pieces of code outside any module, and its heap is made up. */
#pragma once
#include "program.h"

typedef ULONG_PTR Word;

/* A Method calls function(a, b, c, d), and so appears on that call's stack. */
typedef Word (*Method)(Word a, Word b, Word c, Word d, void *function);

enum { WAIT_HANDLE_TYPE = 0x7100, PAGE_TYPE = 0x7200, LIST_TYPE = 0x7300 };

void start_runtime(int pointer_size);
Method jit(const WCHAR *type, const WCHAR *name);
/* allocate adds a Page to a static list. */
void allocate(Method);
void alloc_gc_handle(Method);
/* arm_timer arms a timer, which fires so many times at once. */
void arm_timer(Method, int firings);
/* collect runs a collection, and then the finalizer thread closes these handles. */
void collect(HANDLE *unreachable, int count);
void stop_runtime(void);
