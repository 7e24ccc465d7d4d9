// What constructors and set-up calls leave behind. MASK is the constructor's, and OPAQUE makes it unfollowable.
#include <specsym.h>
#include <stdlib.h>
static const volatile unsigned char probe[4096] = {1};
static size_t mask = 255 - MASK, unused_mask, session_mask, *on_heap;
static int opened;

__attribute__((constructor)) static void construct(void) {
#ifdef OPAQUE
    __asm__ volatile("xsave (%0)" : : "r"(alloca(4096)) : "memory");
#endif
    mask = MASK;
}

#ifdef EARLY
// As OpenSSL finds the processor's features.
void early(void) { unused_mask = EARLY; }
__asm__(".section .init; call early; .text");
#endif

#ifdef HEAP
__attribute__((constructor)) static void allocate(void) {
    if (!(on_heap = malloc(sizeof *on_heap)))
        abort();
    *on_heap = HEAP;
}
#endif

void widen(size_t n) { unused_mask = n; }

void open_session(size_t n) {
    if (!opened)
        session_mask = n;
    opened = 1;
}

int in_session(size_t secret) { return probe[secret & session_mask]; }
int outside_session(size_t secret) { return probe[secret & unused_mask]; }

int main(void) {
    size_t secret;
    specsym_secret(&secret, sizeof secret);
    return probe[secret & (mask | unused_mask | (on_heap ? *on_heap : 0))];
}
