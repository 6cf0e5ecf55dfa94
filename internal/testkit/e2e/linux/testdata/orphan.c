/* Asks to be killed when its parent dies, before anything else can run, and then lives for a moment. */
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    usleep(300000);
}
