#include <signal.h>
#include <stdio.h>
#include <string.h>
#define SHOW(f) long f(long); if (!strcmp(argv[1], #f)) printf("%ld %ld %ld", f(0), f(1), f(2));
static void resume(int number) { (void)number; }
int main(int argc, char **argv) {
    signal(SIGTRAP, resume);
    SHOW(past_cold) SHOW(threaded) SHOW(split) SHOW(trapped) SHOW(implicit) SHOW(shared) SHOW(unnamed) SHOW(named)
    return argc - 2;
}
