/* Reads with more than one way in, or that leak only if a buffer is small. */
#include <stdlib.h>

#define ALONE __attribute__((noipa))
#ifdef __aarch64__
#define BARRIER() __asm__ volatile("dsb sy; isb" ::: "memory")
#else
#define BARRIER() __asm__ volatile("lfence" ::: "memory")
#endif

size_t count = 16;
int trusted;
unsigned char table[16], lines[256 * 64];

ALONE int trusted_first(const unsigned char *bytes, size_t length, size_t index, int is_trusted)
{
    return is_trusted || index < length ? lines[bytes[index] * 64] : 0;
}

ALONE int trusted_last(size_t index)
{
    return index < count || trusted ? lines[table[index] * 64] : 0;
}

ALONE int fetch(size_t index)
{
    return lines[table[index] * 64];
}

ALONE int trusted_caller(size_t index)
{
    if (!trusted && index >= count)
        return 0;
    return fetch(index) + 1;
}

/* The first read is in bounds only if there are 16 bytes. The second always leaks. */
ALONE int sixteen_or_fewer(const unsigned char *bytes, size_t index, int has_sixteen)
{
    int sum = 0;

    if (has_sixteen)
        sum = *(volatile unsigned char *)&lines[bytes[12] * 64];
    if (index < count)
        sum += lines[table[index] * 64];
    return sum;
}

/* The first read needs a long header, and the second a length in the middle of a range. The last always leaks. */
ALONE int by_lengths(const unsigned char *header, size_t header_length, const unsigned char *bytes,
                     size_t length, size_t index, int is_set)
{
    int sum = 0;

    if (header_length > 20) {
        BARRIER();
        if (is_set)
            sum += *(volatile unsigned char *)&lines[header[30] * 64];
        BARRIER();
    }
    BARRIER();
    if (length == 5) {
        BARRIER();
        if (is_set)
            sum += *(volatile unsigned char *)&lines[bytes[4] * 64];
        BARRIER();
    }
    BARRIER();
    if (index < count)
        sum += lines[table[index] * 64];
    return sum;
}

/* A mispredicted store may reach the return address. */
ALONE size_t into_frame(size_t index, size_t value)
{
    volatile size_t slots[4] = {0};

    if (index < 4)
        slots[index] = value;
    return slots[0] + fetch(0);
}

int main(int argc, char **argv)
{
    size_t index = argc > 1 ? strtoul(argv[1], 0, 0) : 0;

    __asm__ volatile("" : "+m"(trusted));
    return trusted_first(table, 16, index, trusted) + trusted_last(index) + trusted_caller(index);
}
