/* Calls that tell specsym what a test program means.
 *
 * specsym replaces their bodies when it checks the program. Run natively they do nothing, and there
 * is no library to link. Any number of files may include this header.
 */
#ifndef SPECSYM_H
#define SPECSYM_H

#include <stddef.h>

/* The calls must reach the binary as calls, with their arguments in the usual places. */
#if defined(__has_attribute)
#if __has_attribute(noipa)
#define SPECSYM_CALL_ __attribute__((weak, used, noinline, noipa))
#endif
#endif
#ifndef SPECSYM_CALL_
#define SPECSYM_CALL_ __attribute__((weak, used, noinline))
#endif

/* The tag makes each body different, so that no linker folds two of them into one. */
#define SPECSYM_BODY_(tag, first, second) __asm__ __volatile__("" : : "r"(tag), "r"(first), "r"(second) : "memory")

#ifdef __cplusplus
extern "C" {
#endif

/* The attacker chooses these bytes. */
void specsym_input(void *object, size_t size);
/* These bytes are secret, whatever they held before. */
void specsym_secret(void *object, size_t size);
/* These bytes keep their value, and the attacker may learn it. */
void specsym_declassify(const void *object, size_t size);
/* Only runs in which the condition holds are checked. */
void specsym_assume(int condition);
/* The attacker looks at the cache here. */
void specsym_observe(void);

SPECSYM_CALL_ void specsym_input(void *object, size_t size) { SPECSYM_BODY_(1, object, size); }
SPECSYM_CALL_ void specsym_secret(void *object, size_t size) { SPECSYM_BODY_(2, object, size); }
SPECSYM_CALL_ void specsym_declassify(const void *object, size_t size) { SPECSYM_BODY_(3, object, size); }
SPECSYM_CALL_ void specsym_assume(int condition) { SPECSYM_BODY_(4, condition, 0); }
SPECSYM_CALL_ void specsym_observe(void) { SPECSYM_BODY_(5, &"specsym: header"[0], 0); }

#ifdef __cplusplus
}
#endif

/* A pointer or a 64-bit condition would not survive conversion to int. */
#define specsym_assume(condition) specsym_assume(!!(condition))

/* Saved reports hold a hash of the code that this header yields, so changing it stops their replay. */
#define specsym_observe() \
    __extension__({ SPECSYM_BODY_(0, &"specsym: observes"[0], 0); specsym_observe(); })

#endif
