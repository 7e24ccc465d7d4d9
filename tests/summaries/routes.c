/* Library calls by which input reaches a gadget, for the scan. The names say which gadgets it reaches. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <iconv.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#define APART __attribute__((noinline))
unsigned char table[16], lines[256 * 64];
volatile size_t count = 16, total;
const char *names[16];
#define GADGET(name) APART void name(size_t i) { if (i < count) total = lines[table[i] * 64]; }

GADGET(fed_scanned) GADGET(fed_listed) GADGET(fed_double) GADGET(fed_sender) GADGET(fed_ioctl) GADGET(fed_number)
GADGET(fed_token) GADGET(fed_wide) GADGET(fed_converted) GADGET(fed_queue) GADGET(fed_size) GADGET(fed_event)
GADGET(fed_compared) GADGET(fed_signal) GADGET(fed_specific) GADGET(fed_printed) GADGET(fed_unknown_write)
GADGET(fed_unknown_callback) GADGET(safe_clock) GADGET(safe_constant_text) GADGET(safe_beside_a_field)

APART void fed_string(size_t i) { if (i < count) puts(names[i]); }
APART void fed_printed_number(size_t i) { if (i < count) printf("%d", table[i]); }
APART void safe_unused_argument(size_t i) { if (i < count) printf("%%d", table[i]); }

APART size_t input(void) { size_t i = 0; read(0, &i, sizeof i); return i; }

APART void scan_list(const char *format, ...) {
    va_list list;
    va_start(list, format);
    vscanf(format, list);
}

static int compare(const void *a, const void *b) { fed_compared(*(size_t *)a); return 0; }
static void handler(int number, siginfo_t *info, void *context) { fed_signal(info->si_value.sival_int); }
static int visit(const char *name) { fed_unknown_callback(*name); return 0; }

APART void through_a_list(void) {
    static size_t listed;
    scan_list("%zu", &listed);
    fed_listed(listed);
}

APART void text(char *word) {
    static size_t fields[2];
    sscanf(word, "%zu", &fields[0]);
    fed_scanned(fields[0]);
    safe_beside_a_field(fields[1]);
    fed_double(lround(pow(atof(word), 3)));
    safe_constant_text(strtol("12", NULL, 10));
    strtok(word, " ");
    fed_token(*strtok(NULL, " "));
}

APART void encodings(char *word) {
    wchar_t *wide = calloc(8, sizeof *wide);
    mbstowcs(wide, word, 8);
    fed_wide(wide[1]);
    char *converted = calloc(8, 1), *to = converted, *printed;
    iconv(iconv_open("a", "b"), &word, &(size_t){8}, &to, &(size_t){8});
    fed_converted(converted[1]);
    asprintf(&printed, "%zu", input());
    fed_printed(*printed);
}

APART void kernel(void) {
    static struct sockaddr_in from;
    static socklen_t length = sizeof from;
    static size_t waiting, number;
    static struct stat status;
    static struct epoll_event event;
    long *message = calloc(2, sizeof *message);
    recvfrom(0, NULL, 0, 0, (void *)&from, &length);
    fed_sender(ntohs(from.sin_port));
    ioctl(0, FIONREAD, &waiting);
    fed_ioctl(waiting);
    syscall(SYS_read, 0, &number, sizeof number);
    fed_number(number);
    msgrcv(0, message, sizeof *message, 0, 0);
    fed_queue(message[1]);
    fstat(0, &status);
    fed_size(status.st_size);
    epoll_wait(0, &event, 1, 0);
    fed_event(event.events);
    safe_clock(time(NULL));
}

APART void callers(void) {
    size_t *array = malloc(2 * sizeof *array), *filled = calloc(1, sizeof *filled);
    array[1] = input();
    qsort(array, 2, sizeof *array, compare);
    static struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO};
    sigaction(SIGUSR1, &action, NULL);
    pthread_setspecific(0, (void *)input());
    fed_specific((size_t)pthread_getspecific(0));
    extern int no_model(void *) __attribute__((weak));
    no_model(filled);
    fed_unknown_write(*filled);
    no_model(visit);
}

int main(int argc, char **argv) {
    text(argv[1]);
    encodings(argv[2]);
    through_a_list();
    kernel();
    callers();
    fed_string(input());
    fed_printed_number(input());
    safe_unused_argument(input());
}
