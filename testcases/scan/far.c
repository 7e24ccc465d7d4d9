/* Reads that lie far from their function's entry. Built stripped, so that no table has a known size. */
#include <string.h>

static volatile unsigned char table[16], lines[256 * 64], tiny[16] = {4, 2, 3, 4, 5, 6, 7, 1, 4, 3, 2, 1, 6, 5, 4, 3};
static volatile unsigned long count = 16;
volatile int seen;

#define SEND(index) (seen = lines[table[index] * 64])
#define FENCE() __asm__ volatile("lfence" ::: "memory")

static inline unsigned long letters_in(const char *text, int length) {
    unsigned long found = 0;
    for (int at = 0; at < length; at++)
        if (text[at] > ' ') seen = ++found;
    return found;
}

/* Each of these reads past `table` if its last branch is mispredicted. */

void after_a_histogram(unsigned *sums, const unsigned char *text, int length) {
    for (int at = 0; at < 4096; at++) sums[at] = 0;
    for (int at = 0; at < length; at++) sums[text[at] * 16]++;
    for (int at = 1; at < 4096; at++) sums[at] += sums[at - 1];
    unsigned long index = sums[text[0] * 16];
    FENCE();
    if (index < count) SEND(index);
}

struct parser { int state; unsigned magic; const unsigned char *next; };

void in_one_state_of_a_parser(struct parser *parser) {
    switch (parser->state) {
    case 1000: seen = 3; break;
    case 1001: seen += 5; break;
    case 1002: seen *= 7; break;
    case 1003: seen ^= 9; break;
    case 1004: seen -= 11; break;
    case 1005:
        if (parser->magic != 0x31415926 || parser->next[0] != 0x17) break;
        unsigned long index = parser->next[1];
        FENCE();
        if (index < count) SEND(index);
    }
}

void by_a_count_of_letters(const char *text, int length) {
    unsigned long index = letters_in(text, length);
    FENCE();
    if (index < count) SEND(index);
}

void by_a_length_that_a_loop_has_used(const char *text, int length) {
    letters_in(text, length);
    FENCE();
    if ((unsigned)length < count) SEND((unsigned)length);
}

void into_a_library_call(unsigned long index) {
    if (index < count) seen = memcmp((void *)lines, (char *)lines + table[index] * 64, count);
}

/* This one reads past the caller's array. */
void through_a_busy_pointer(volatile unsigned char *bytes, unsigned index, unsigned length) {
    for (int at = 0; at < 200; at++) bytes[at] = at;
    FENCE();
    if (index < length) seen = lines[bytes[(unsigned long)index * 4] * 64];
}

/* In these the index is below 16 whichever way the last branch goes. */

void checked_before_a_loop(const char *text, int length, unsigned long index, int wanted) {
    if (index >= 16) return;
    letters_in(text, length);
    FENCE();
    if (wanted) SEND(index);
}

void out_of_a_table_of_small_numbers(unsigned long choice, int wanted) {
    unsigned long index = tiny[choice & 15];
    if (wanted) SEND(index);
}

void by_a_count_of_few_letters(const char *text, int wanted) {
    unsigned long index = letters_in(text, 12);
    FENCE();
    if (wanted) SEND(index);
}

void by_an_odd_small_number(unsigned long choice) {
    unsigned long index = tiny[choice & 15];
    if (index & 1) SEND(index);
}
