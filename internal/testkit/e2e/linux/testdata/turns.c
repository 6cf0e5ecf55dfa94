/* turns TRIGGER ROUNDS: a busy, healthy program, which also leaks once the file TRIGGER exists. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

volatile int kept;

int main(int count, char **arguments) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    puts("ready");
    fflush(stdout);
    for (int round = atoi(arguments[count - 1]); round > 0; round--) {
        int busy[40], n = rand() % 40;
        for (int i = 0; i < n; i++) busy[i] = dup(1);
        usleep(5000);
        while (n > 0) close(busy[--n]);
        if (access(arguments[1], F_OK) == 0)
            kept = open("/dev/null", O_RDONLY); /* LEAK */
    }
    return 0;
}
