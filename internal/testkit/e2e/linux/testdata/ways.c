/* Usage: ways NAME ROUNDS. Each way leaks at the line that bears its name in a comment, or does not leak. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define WAY __attribute__((noinline)) static void
#define MUST(call) if ((call) < 0) abort()

static void *end(void *unused) { return unused; }
static void *park(void *unused) { pause(); return unused; }

WAY file(void) { MUST(open("/dev/zero", O_RDONLY)); } /* file */
WAY event(void) { MUST(eventfd(0, 0)); } /* event */
WAY poller(void) { MUST(epoll_create1(0)); } /* poller */
WAY copy(void) { MUST(fcntl(1, F_DUPFD, 100)); } /* copy */
WAY thread(void) { pthread_t t; if (pthread_create(&t, 0, park, 0)) abort(); } /* thread */

WAY pair(void) {
    int ends[2];
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends)); /* pair */
    close(ends[1]);
}

WAY client(void) {
    static int listener;
    static struct sockaddr_in at = {.sin_family = AF_INET};
    socklen_t size = sizeof at;
    if (!listener) {
        at.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        MUST(listener = socket(AF_INET, SOCK_STREAM, 0));
        MUST(bind(listener, (void *)&at, size) | listen(listener, 8) | getsockname(listener, (void *)&at, &size));
    }
    int s = socket(AF_INET, SOCK_STREAM, 0); /* client */
    MUST(connect(s, (void *)&at, size));
    close(accept(listener, 0, 0));
}

/* No tracepoint shows the numbers that recvmsg hands out. */
WAY received(void) {
    int ends[2];
    char byte = 0, control[CMSG_SPACE(sizeof(int))] = {0};
    struct iovec data = {&byte, 1};
    struct msghdr m = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    *CMSG_FIRSTHDR(&m) = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    MUST(sendmsg(ends[0], &m, 0) | recvmsg(ends[1], &m, 0));
    close(ends[0]);
    close(ends[1]);
}

WAY full(void) {
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){40, 40}));
    if (open("/dev/zero", O_RDONLY) < 0) usleep(1); /* full */
}

WAY crowd(void) {
    static int started;
    for (pthread_t t; started < 300; started++) pthread_create(&t, 0, park, 0);
    MUST(open("/dev/zero", O_RDONLY)); /* crowd */
}

WAY unjoined(void) { pthread_t t; if (pthread_create(&t, 0, end, 0)) abort(); } /* unjoined */

WAY watcher(void) { MUST(inotify_init1(0)); } /* watcher */

WAY terminal(void) {
    int outer, inner;
    MUST(openpty(&outer, &inner, 0, 0, 0)); /* terminal */
    close(outer);
}

/* Eight threads end before any is joined, and one more is detached. */
WAY joined(void) {
    pthread_t t[9];
    for (int i = 0; i < 9; i++) pthread_create(&t[i], 0, end, 0), usleep(200);
    for (int i = 0; i < 8; i++) pthread_join(t[i], 0);
    pthread_detach(t[8]);
}

/* It closes by every means but close. */
WAY tidy(void) {
    int first = open("/dev/zero", O_RDONLY), second = inotify_init1(0);
    MUST(dup2(first, second) | fcntl(first, F_SETFD, FD_CLOEXEC));
    if (!fork()) _exit(execl("/bin/true", "true", NULL));
    wait(0);
    MUST(syscall(SYS_close_range, first, ~0U, 0));
}

#define NAMED(way) {#way, way}
static const struct { const char *name; void (*step)(void); } ways[] = {
    NAMED(file), NAMED(event), NAMED(poller), NAMED(copy), NAMED(thread), NAMED(pair), NAMED(client), NAMED(received), NAMED(full), NAMED(crowd), NAMED(tidy),
    NAMED(unjoined), NAMED(watcher), NAMED(terminal), NAMED(joined),
};

int main(int argc, char **argv) {
    for (size_t w = 0; argc == 3 && w < sizeof ways / sizeof *ways; w++) {
        for (int round = 0; !strcmp(ways[w].name, argv[1]) && round < atoi(argv[2]); round++) {
            ways[w].step();
            if (!round) MUST(write(1, "ready\n", 6));
            usleep(15000);
        }
    }
}
