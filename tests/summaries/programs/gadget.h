#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define CHECKED extern "C" __attribute__((noinline))
#else
#define CHECKED __attribute__((noinline))
#endif

static volatile uint8_t probe[256 * 64] __attribute__((aligned(64)));
uint8_t table[16] = {1, 2, 3};

/* Leaks under pht, but only if the attacker chooses the index. */
#define GADGET(index) ((index) < 16 ? probe[table[index] * 64] : 0)
/* Leaks under seq, but only if the byte is secret. */
#define TRANSMIT(byte) probe[(uint8_t)(byte) * 64]
