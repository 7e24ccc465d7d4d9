/* What the manual pages say of library functions, beyond their usual use. */
#define _GNU_SOURCE
#include "common.h"
#include <errno.h>
#include <ftw.h>
#include <libintl.h>
#include <pthread.h>
#include <pwd.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <time.h>
#include <wchar.h>

/* Some write as they fail. */
//: leak seq secret=key variant=seq
void interrupted_sleep(void) {
    struct timespec left = {0};
    if (nanosleep(&(struct timespec){9}, &left) && left.tv_sec) TRANSMIT(key[0]);
}

//: leak seq secret=key variant=seq
void failed_look_up(void) {
    char text[8];
    struct passwd entry, *found = &entry;
    if (getpwuid_r(0, &entry, text, sizeof text, &found) && !found) TRANSMIT(key[0]);
}

//: leak seq secret=key variant=seq
void size_needed(void) { if (listxattr("a", NULL, 0) > 0) TRANSMIT(key[0]); }

//: leak seq secret=key variant=seq
void full_semaphore(sem_t *semaphore) { if (sem_post(semaphore)) TRANSMIT(key[0]); }

//: leak seq secret=key variant=seq
void fails_by_errno_alone(FILE *file) { errno = 0; rewind(file); if (errno) TRANSMIT(key[0]); }

/* The last argument counts too. */
//: leak seq secret=key variant=seq
void secret_deadline(sem_t *semaphore) { sem_timedwait(semaphore, &(struct timespec){key[0]}); }

//: leak seq secret=key variant=seq
void secret_page(int file) { mmap(NULL, 4096, PROT_READ, MAP_SHARED, file, key[0] * 4096); }

//: leak seq secret=key variant=seq
char *translated(void) { return gettext((char *)key); }

//: unknown secret-escapes secret=key variant=seq
void appended_to_a_secret(void) { wchar_t text[4] = {key[0]}; wcscat(text, L"a"); ESCAPE(text); }

/* The library branches on what a callback returns, and hands on what a thread does. */
static int by_key(const char *path, const struct stat *status, int type) { return key[0]; }
static int goes_on(const char *path, const struct stat *status, int type) { return 0; }

//: unknown secret-escapes secret=key variant=seq
void walk_ended_by_a_secret(void) { ftw(".", by_key, 1); }

//: secure secret=key variant=seq
void whole_walk(void) { ftw(".", goes_on, 1); }

//: unknown secret-escapes secret=key variant=seq
void result_of_a_thread(void) { pthread_exit(key); }
