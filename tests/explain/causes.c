/* One function for each cause of a leak. The tests find lines by the words in their comments. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include "specsym.h"

uint8_t table[16], lines[256 * 64];
size_t count = 16;
volatile int sink;

int bounds(size_t index)
{
    if (index < count) /* bounds branch */
        return lines[table[index] * 64];
    return 0;
}

int after_a_flag(size_t index, int verbose)
{
    if (verbose)
        sink = 1;
    if (index < count) /* after_a_flag branch */
        return lines[table[index] * 64];
    return 0;
}

int each_index(const uint32_t *indices)
{
    int sum = 0;
    for (volatile int i = 0; i < 1; i++) {
        uint32_t index = indices[0];
        if (index >= count) /* each_index branch */
            return -1;
        sum += lines[table[index] * 64];
    }
    return sum;
}

int runs_on(const uint8_t *text, size_t length)
{
    int sum = 0;
    for (size_t i = 0; i < length; i++) /* runs_on branch */
        sum += lines[text[i] * 64];
    return sum;
}

int sums(const uint8_t *text, size_t length)
{
    uint8_t sum = 0;
    for (size_t i = 0; i < length; i++) /* sums branch */
        sum = sum * 3 + text[i];
    return lines[sum * 64];
}

struct value {
    int kind;
    union { double number; uint64_t slot; };
};

int tagged(const struct value *value)
{
    if (value->kind == 1) /* tagged branch */
        return lines[table[value->slot] * 64];
    return 0;
}

int debugging(const uint8_t *key, int enabled)
{
    uint8_t first = key[3]; /* debugging read */
    if (enabled) /* debugging branch */
        return lines[first * 64];
    return 0;
}

int copies(const uint8_t *key, size_t length, int enabled)
{
    uint8_t copy[4] = {0};
    if (!enabled)
        return 0;
    for (size_t i = 0; i < length; i++)
        copy[i] = key[i]; /* copies store */
    return lines[copy[2] * 64];
}

struct hash {
    uint8_t block[8];
    size_t used;
};

__attribute__((noinline)) static void absorb(struct hash *hash, const uint8_t *message, size_t length)
{
    for (size_t i = 0; i < length; i++) /* pads branch */
        ((volatile uint8_t *)hash->block)[i] = message[i]; /* pads store */
}

int pads(const uint8_t *message, size_t length)
{
    struct hash hash = {.used = 0};
    absorb(&hash, message, length); /* pads call */
    return lines[(uint8_t)hash.used * 64]; /* pads load */
}

/* The extra rounds spoil `used`, and with that a second store strays. */
int pads_twice(struct hash *hash, const uint8_t *message, size_t length, uint8_t key)
{
    volatile uint8_t last[8];
    absorb(hash, message, length);
    last[(uint8_t)hash->used] = key; /* pads_twice store */
    return last[0];
}

int redirected(size_t index, const uint8_t *where)
{
    static struct { const uint8_t *volatile slots[2]; const uint8_t *volatile name; } state;
    state.name = table;
    if (index < 2) /* redirected branch */
        state.slots[index] = where; /* redirected store */
    return lines[*state.name * 64];
}

__attribute__((noinline)) static unsigned mix(unsigned byte)
{
    return (byte * 5 + 1) & 255; /* looks_up carrier */
}

int looks_up(const uint8_t *key)
{
    unsigned byte = key[2]; /* looks_up read */
    return lines[mix(byte) * 64];
}

int marked(void)
{
    uint8_t key[4] = {0}, copy[4];
    specsym_secret(key, sizeof key); /* marked mark */
    memcpy(copy, key, sizeof key);
    return lines[copy[1] * 64];
}

int compares(const uint8_t *key, const uint8_t *guess, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (key[i] != guess[i])
            return 0;
    return 1;
}

void branches(int key)
{
    if (key & 1)
        sink = 1;
}

int calls(unsigned key)
{
    static void *const labels[] = {&&even, &&odd};
    goto *labels[key & 1];
even:
    return sink;
odd:
    return sink + 7;
}

/* Without optimisation, gcc branches on a wide comparison. */
int wide(uint64_t high, uint64_t low, uint64_t limit)
{
    unsigned __int128 key = (unsigned __int128)high << 64 | low;
    int above = key > limit;
    return above;
}

int no_parent(const volatile char *text, size_t length, const uint8_t *kinds, long parent)
{
    for (size_t i = 0; i < length; i++) {
        if (i < 2 || text[i] != ',')
            continue;
        __asm__ volatile("" : "+r"(parent));
        if (parent != -1) /* no_parent branch */
            sink = lines[kinds[parent] * 64];
    }
    return 0;
}

int in_one_condition(size_t index)
{
    if (index < count && lines[table[index] * 64])
        sink = 1;
    return 0;
}
