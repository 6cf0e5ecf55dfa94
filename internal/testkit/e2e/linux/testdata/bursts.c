/* Opens 200 files at once and closes them, 100 times. */
#include <fcntl.h>
#include <unistd.h>

int main(void) {
    for (int round = 0; round < 100; round++) {
        int held[200];
        for (int i = 0; i < 200; i++) held[i] = open("/dev/null", O_RDONLY);
        for (int i = 0; i < 200; i++) close(held[i]);
        usleep(20000);
    }
}
