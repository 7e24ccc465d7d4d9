/* A stand-in for KLEE's header, so that a KLEESpectre test program builds unchanged.
 *
 * Run natively, the calls do nothing.
 */
#ifndef SPECSYM_KLEE_H
#define SPECSYM_KLEE_H

#include <stdint.h>

#include "../specsym.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The attacker chooses these bytes. They are secret instead if the variable's name, or `name`, contains
 * marked_secret. A local variable has its name only with -g. */
void klee_make_symbolic(void *object, size_t size, const char *name);
/* Only runs in which the condition holds are checked. */
void klee_assume(uintptr_t condition);

SPECSYM_CALL_ void klee_make_symbolic(void *object, size_t size, const char *name) {
    SPECSYM_BODY_(6, object, size);
    SPECSYM_BODY_(7, name, 0);
}
SPECSYM_CALL_ void klee_assume(uintptr_t condition) { SPECSYM_BODY_(8, condition, 0); }

/* The rest are made of those two, and leave nothing in a program that does not call them. */
#define SPECSYM_KLEE_ static __inline__ __attribute__((unused))

/* The attacker chooses an int; one from begin up to, but without, end; or a word below count. */
SPECSYM_KLEE_ int klee_int(const char *name) {
    int chosen = 0;
    klee_make_symbolic(&chosen, sizeof chosen, name);
    return chosen;
}
SPECSYM_KLEE_ int klee_range(int begin, int end, const char *name) {
    int chosen = begin;
    klee_make_symbolic(&chosen, sizeof chosen, name);
    klee_assume((begin <= chosen) & (chosen < end));
    return chosen;
}
SPECSYM_KLEE_ uintptr_t klee_choose(uintptr_t count) {
    uintptr_t chosen = 0;
    klee_make_symbolic(&chosen, sizeof chosen, "klee_choose");
    klee_assume(chosen < count);
    return chosen;
}
/* Both answers are checked. */
SPECSYM_KLEE_ unsigned klee_is_symbolic(uintptr_t value) { (void)value; return (unsigned)klee_choose(2); }

/* These end the path. <stdlib.h> is left out, as some programs declare its names their own way. */
void specsym_exit_(int status) __asm__("exit") __attribute__((noreturn));
SPECSYM_KLEE_ __attribute__((noreturn)) void klee_silent_exit(int status) { specsym_exit_(status); }
SPECSYM_KLEE_ __attribute__((noreturn)) void klee_abort(void) { __builtin_abort(); }
SPECSYM_KLEE_ __attribute__((noreturn)) void klee_report_error(const char *file, int line, const char *message,
                                                               const char *suffix) {
    (void)file, (void)line, (void)message, (void)suffix;
    __builtin_abort();
}
#define klee_assert(condition) ((condition) ? (void)0 : klee_abort())

/* KLEE picks one of the values. Here all of them are checked. */
SPECSYM_KLEE_ float klee_get_valuef(float value) { return value; }
SPECSYM_KLEE_ double klee_get_valued(double value) { return value; }
SPECSYM_KLEE_ long klee_get_valuel(long value) { return value; }
__extension__ SPECSYM_KLEE_ long long klee_get_valuell(long long value) { return value; }
SPECSYM_KLEE_ int32_t klee_get_value_i32(int32_t value) { return value; }
SPECSYM_KLEE_ int64_t klee_get_value_i64(int64_t value) { return value; }

/* These steer KLEE's search or its output, and do nothing here. */
SPECSYM_KLEE_ void klee_print_expr(const char *message, ...) { (void)message; }
SPECSYM_KLEE_ void klee_print_range(const char *name, int value) { (void)name, (void)value; }
SPECSYM_KLEE_ void klee_warning(const char *message) { (void)message; }
SPECSYM_KLEE_ void klee_warning_once(const char *message) { (void)message; }
SPECSYM_KLEE_ void klee_stack_trace(void) {}
SPECSYM_KLEE_ void klee_prefer_cex(void *object, uintptr_t condition) { (void)object, (void)condition; }
SPECSYM_KLEE_ void klee_posix_prefer_cex(void *object, uintptr_t condition) { (void)object, (void)condition; }
SPECSYM_KLEE_ void klee_mark_global(void *object) { (void)object; }
SPECSYM_KLEE_ void klee_check_memory_access(const void *address, size_t size) { (void)address, (void)size; }
SPECSYM_KLEE_ void klee_set_forking(unsigned enable) { (void)enable; }
SPECSYM_KLEE_ void klee_open_merge(void) {}
SPECSYM_KLEE_ void klee_close_merge(void) {}

#ifdef __cplusplus
}
#endif

#endif
