/* Usage: storm OPENS PER_SECOND. Opens and closes a file, at that pace or with 0 as fast as it can. */
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

__attribute__((noinline)) static void touch(int depth) {
    if (depth) touch(depth - 1);
    else close(open("/dev/null", O_RDONLY));
    __asm__ volatile("");
}

int main(int argc, char **argv) {
    long opens = atol(argv[1]), pace = atol(argv[2]);
    struct timespec next;
    clock_gettime(CLOCK_MONOTONIC, &next);
    for (long i = 1; i <= opens; i++) {
        touch(8);
        if (pace && i % 20 == 0) {
            next.tv_nsec += 20 * 1000000000L / pace;
            next.tv_sec += next.tv_nsec / 1000000000L, next.tv_nsec %= 1000000000L;
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, 0);
        }
    }
}
