// Compiled for its debug information, never run.
#include "inventory.h"

#define OUTLINE __declspec(noinline)
#define EXPORT __declspec(dllexport) OUTLINE

volatile int ledger;

OUTLINE int acquire(int kind) {
    ledger = ledger + kind;
    return ledger;
}

namespace {
int twice(int kind) {
    int first = store::detail::checked(kind);
    return first + store::detail::checked(first);
}
} // namespace

namespace store {
class Guard {
    int handle;
    char large[40000];

public:
    explicit Guard(int kind) : handle(detail::checked(kind)) {}
    ~Guard() { acquire(-handle); }
    int operator()(int extra) const { return twice(handle + extra); }
};

template <typename A, typename B> struct Crate {
    OUTLINE Crate() { ledger = acquire(sizeof(A)) + 1; }
    OUTLINE ~Crate() { ledger = acquire(sizeof(B)) + 2; }
    OUTLINE int operator+=(int kind) { return acquire(kind) + 3; }
    template <typename C> OUTLINE static int pack(C, A *) { return acquire(sizeof(C)) + 4; }
};

template <typename F> int repeat(int times, F action) {
    int sum = 0;
    while (times-- > 0)
        sum += action(times);
    return sum;
}

EXPORT int restock(int kind) {
    Shelf<int, 8> small;
    Shelf<short, 3> wide;
    int total = small.fill(kind);
    if (total > 100)
        total += (int)wide.fill(total);
    return total + Tag{total}.stamp();
}
} // namespace store

extern "C" EXPORT int __stdcall audit(int kind) {
    store::Guard guard(kind);
    return store::repeat(kind, [&](int i) {
        ledger = i;
        return guard(i);
    });
}

static OUTLINE int unlisted(int kind) { return acquire(kind * ledger) + 7; }

extern "C" EXPORT int ship(int kind) {
    store::Crate<store::Tag, store::Shelf<unsigned char, 20>> crate;
    crate += unlisted(kind);
    switch (kind) {
    case 1:
        return twice(5);
    case 2:
        return crate.pack((char *)0, nullptr);
    }
    return store::restock(kind) + twice(kind);
}
