// Helpers in a second file, so that inlined lines cross files.
#pragma once

extern volatile int ledger;
int acquire(int kind);

namespace store {
namespace detail {
inline int checked(int kind) {
    int handle = acquire(kind);
    if (handle < 0)
        ledger = kind;
    return handle;
}
} // namespace detail

template <typename T, int N> struct Shelf {
    T items[N];

    T fill(int kind) {
        T sum = 0;
        for (int i = 0; i < kind && i < N; i++) {
            items[i] = detail::checked(kind + i);
            sum += items[i];
        }
        return sum;
    }
};

union Tag {
    int number;
    char bytes[4];
    int stamp() {
        ledger = bytes[1];
        return acquire(number);
    }
};
} // namespace store
