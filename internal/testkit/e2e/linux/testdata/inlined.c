/* Leaks in a function that is inlined, so that its name is in the debug data alone. */
#include <fcntl.h>
#include <unistd.h>

volatile int kept;

static inline void open_settings(void) { kept = open("/dev/zero", O_RDONLY); } /* leak */

int main(void) {
    for (int i = 0; i < 60; i++, usleep(5000)) open_settings();
}
