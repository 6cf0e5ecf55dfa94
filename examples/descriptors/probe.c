/* Probes a peer for five seconds, and leaks the socket whenever the peer hangs up. Usage: probe [--fixed] */
#include <arpa/inet.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

static struct sockaddr_in peer = {.sin_family = AF_INET};
static int listener, fixed;

/* The peer, which is too busy to answer one probe in five. */
static void serve(int round) {
    int client = accept(listener, NULL, NULL);
    if (round % 5 != 0) send(client, "k", 1, 0);
    close(client);
}

static int is_healthy(int round) {
    char answer;
    int probe = socket(AF_INET, SOCK_STREAM, 0); /* leak */
    if (connect(probe, (struct sockaddr *)&peer, sizeof peer) == 0) serve(round);
    if (recv(probe, &answer, 1, 0) != 1) {
        if (fixed) close(probe);
        return 0;
    }
    close(probe);
    return 1;
}

int main(int argc, char **argv) {
    socklen_t size = sizeof peer;
    fixed = argc > 1;
    peer.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&peer, size) || listen(listener, 1) || getsockname(listener, (struct sockaddr *)&peer, &size)) {
        perror(argv[0]);
        return 1;
    }
    int healthy = 0;
    for (int round = 0; round < 500; round++) {
        healthy += is_healthy(round);
        usleep(10000);
    }
    printf("%d of 500 probes were answered\n", healthy);
}
