/* What the attacker sees of an address, wherever a caller, an allocator or a linker puts its object. */
#include "common.h"

struct line {
    _Alignas(64) uint8_t bytes[64];
};

_Alignas(64) __attribute__((section(".rodata.line"))) const uint8_t one_line[64] = {1, 2, 3};
_Alignas(16) __attribute__((section(".rodata.loose"))) const uint8_t loose[64] = {1, 2, 3};
__attribute__((section(".data.pool"))) uint8_t pool[128] = {1};
_Thread_local uint8_t per_thread[8];
extern const uint8_t imported[];

//: leak seq args=secret
//: secure args=secret granularity=line
//: secure args=secret observe_at=exit
uint8_t within_one_line(unsigned secret) { return one_line[secret & 63]; }

//: secure
//: leak pht granularity=address
uint8_t transient_within_one_line(size_t index) { return index < limit ? one_line[table[index] & 63] : 0; }

/* Runs that agree on the first address agree on the second, but runs that agree on its line need not. */
//: leak pht args=secret variant=pht
//: leak pht args=secret granularity=line
//: leak seq sites=1 args=secret
void shown_only_by_the_window(unsigned secret) {
    (void)*(volatile uint8_t *)&one_line[secret & 1];
    if (!limit)
        TRANSMIT(secret & 1);
}

/* The two bytes share a line at most placements, though not at the one that is emulated. */
//: leak pht args=secret,public[128] variant=pht
void agrees_at_another_placement(unsigned secret, const volatile uint8_t *buffer) {
    (void)buffer[63 + (secret & 1)];
    if (!limit)
        TRANSMIT(secret & 1);
}

//: leak seq args=secret granularity=line
//: secure args=secret observe_at=exit
uint8_t in_a_loose_section(unsigned secret) { return loose[secret & 63]; }

//: secure args=secret granularity=line
uint8_t within_the_sections_alignment(unsigned secret) { return loose[16 + (secret & 15)]; }

//: leak pht
uint8_t transient_in_a_loose_section(size_t index) { return index < limit ? loose[table[index] & 63] : 0; }

//: leak seq args=secret granularity=line
uint8_t in_thread_storage(unsigned secret) { return per_thread[secret & 7]; }

//: leak seq args=secret granularity=line
uint8_t in_an_imported_table(unsigned secret) { return imported[secret & 1]; }

//: leak seq args=public[2],secret granularity=line
//: leak seq args=public,secret granularity=line
uint8_t in_a_byte_buffer(const uint8_t *buffer, unsigned secret) { return buffer[secret & 1]; }

//: secure args=public[8],secret granularity=line
uint8_t within_a_word(const uint64_t *word, unsigned secret) { return ((const uint8_t *)word)[secret & 7]; }

//: secure args=public[64],secret granularity=line
//: secure args=public,secret granularity=line
uint8_t in_an_aligned_type(const struct line *line, unsigned secret) { return line->bytes[secret & 63]; }

//: leak seq args=secret granularity=line
uint8_t in_an_allocation(unsigned secret) { return ((volatile uint8_t *)malloc(32))[secret & 31]; }

//: secure args=secret granularity=line
uint8_t in_a_small_allocation(unsigned secret) { return ((volatile uint8_t *)malloc(16))[secret & 15]; }

//: secure args=secret granularity=line
uint8_t in_an_aligned_allocation(unsigned secret) {
    return ((volatile uint8_t *)aligned_alloc(64, 64))[secret & 63];
}

//: leak seq args=secret granularity=line
uint8_t on_the_stack(unsigned secret) {
    _Alignas(16) volatile uint8_t bytes[32];
    return bytes[secret & 31];
}

//: secure args=secret granularity=line
uint8_t in_a_realigned_frame(unsigned secret) {
    _Alignas(64) volatile uint8_t bytes[64];
    return bytes[secret & 63];
}

//: leak seq args=secret granularity=line
uint8_t in_a_frame_aligned_too_little(unsigned secret) {
    _Alignas(32) volatile uint8_t bytes[64];
    return bytes[secret & 63];
}

static uint8_t *rounded_up(uint8_t *pointer) {
    HIDE(pointer);
    return (uint8_t *)(((uintptr_t)pointer + 63) & ~(uintptr_t)63);
}

//: secure args=public[127],secret granularity=line
uint8_t behind_a_rounded_pointer(uint8_t *buffer, unsigned secret) { return rounded_up(buffer)[secret & 63]; }

//: secure args=secret granularity=line
uint8_t behind_a_pointer_rounded_by_shifts(unsigned secret) {
    uintptr_t line = ((uintptr_t)malloc(127) + 63) >> 6;
    HIDE(line);
    return ((volatile uint8_t *)(line << 6))[secret & 63];
}

/* Only a linker can move the section. */
//: unknown limit args=secret granularity=line
uint8_t in_a_rounded_section(unsigned secret) { return rounded_up(pool)[secret & 63]; }

//: secure args=secret screen=true
void stores_to_a_rounded_section(uint8_t secret) { *rounded_up(pool) = secret; }

//: leak seq args=secret[8]
void leaks_when_unaligned(const uint8_t *secret) {
    if ((uintptr_t)secret & 7)
        TRANSMIT(secret[0]);
}

//: leak seq args=secret[8],public[8] variant=seq
void leaks_at_one_pair_of_placements(const uint8_t *secret, const uint8_t *other) {
    if ((uintptr_t)secret % 4 == 3 && (uint32_t)(uintptr_t)other << 30 == 2u << 30)
        TRANSMIT(secret[0]);
}

//: leak seq args=secret variant=seq
void leaks_with_another_stack(uint8_t secret) {
    uint8_t local, *pointer = &local;
    HIDE(pointer);
    if (((uintptr_t)pointer >> 4) % 4 == 1)
        TRANSMIT(secret);
}

//: leak seq args=secret[8] variant=seq
void leaks_across_two_lines(const uint8_t *secret) {
    uintptr_t first = (uintptr_t)secret >> 6, last = (uintptr_t)(secret + 7) >> 6;
    HIDE(first);
    if (first != last)
        TRANSMIT(secret[0]);
}

/* The comparison is open until the test of the index decides it, for the emulated placement alone. */
//: leak seq args=secret[16],public variant=seq
void leaks_across_two_lines_at_an_index(const uint8_t *secret, size_t index) {
    if (index < 8) {
        uintptr_t first = (uintptr_t)(secret + index) >> 6, last = (uintptr_t)(secret + index + 7) >> 6;
        HIDE(first);
        if (first != last)
            TRANSMIT(secret[0]);
    }
}

//: leak seq args=secret variant=seq
void leaks_with_another_allocation(uint8_t secret) {
    void *pointer = malloc(8);
    HIDE(pointer);
    if ((uintptr_t)pointer & 16)
        TRANSMIT(secret);
}

/* There are 4,096 placements, and none matters. */
//: secure args=public[16],secret[16],secret[16] variant=seq screen=true
void takes_a_fast_path(uint8_t *out, const uint8_t *a, const uint8_t *b) {
    if (((uintptr_t)out | (uintptr_t)a | (uintptr_t)b) & 15)
        for (int i = 0; i < 16; i++)
            ((volatile uint8_t *)out)[i] = a[i] ^ b[i];
    else
        for (int i = 0; i < 2; i++)
            ((uint64_t *)out)[i] = ((const uint64_t *)a)[i] ^ ((const uint64_t *)b)[i];
}

static uint64_t *next_word(uint8_t *bytes) {
    HIDE(bytes);
    return (uint64_t *)((uintptr_t)(bytes + 8) & ~(uintptr_t)7);
}

/* As gcc inlines memcpy. Only where `out` is one byte past a word does the copy start at its byte 7. */
//: leak seq args=public[32],secret variant=seq
//: leak seq args=public[32],secret,0..2 variant=seq
void rounds_onto_one_byte(uint8_t *out, uint8_t secret, size_t unused) {
    *(volatile uint8_t *)next_word(out) = secret;
    TRANSMIT(((volatile uint8_t *)out)[7]);
}

//: secure args=public[32],secret
//: secure args=public[32],secret,0..2
void rounds_past_that_byte(uint8_t *out, uint8_t secret, size_t unused) {
    *(volatile uint8_t *)next_word(out + 8) = secret;
    TRANSMIT(((volatile uint8_t *)out)[7]);
}

//: leak pht args=public[32],secret,0..2 variant=pht
void rounds_onto_one_byte_when_mispredicted(uint8_t *out, uint8_t secret, size_t unused) {
    if (!limit) {
        *(volatile uint8_t *)next_word(out) = secret;
        TRANSMIT(((volatile uint8_t *)out)[7]);
    }
}

/* These use the low bits of a rounded pointer, or of the one that it came from, in other ways. */
//: leak seq args=public[32],secret,0..1 variant=seq screen=true
void swaps_bytes_within_a_word(uint8_t *out, uint8_t secret, size_t unused) {
    ((volatile uint8_t *)out)[12] = secret;
    TRANSMIT(*(volatile uint8_t *)((uintptr_t)next_word(out) ^ 7));
}

//: leak seq args=public[32],secret variant=seq screen=true
//: leak seq args=public[32],secret,0..1 variant=seq screen=true
void compares_the_bits_that_rounding_drops(uint8_t *out, uint8_t secret, size_t unused) {
    uintptr_t rounded = (uintptr_t)next_word(out);
    HIDE(rounded);
    if ((rounded ^ (uintptr_t)(out + 8)) == 3)
        TRANSMIT(secret);
}

//: leak seq args=public[32],secret,0..1 variant=seq screen=true
void indexes_by_a_shifted_pointer(uint8_t *out, uint8_t secret, size_t unused) {
    (void)*(volatile uint64_t *)next_word(out);
    ((volatile uint8_t *)out)[1] = secret;
    TRANSMIT(((volatile uint8_t *)out)[((uintptr_t)(out + 1) >> 2) - ((uintptr_t)out >> 2)]);
}

//: leak pht args=public[32],secret,0..1 screen=true
void masks_a_pointer_when_mispredicted(uint8_t *out, uint8_t secret, size_t unused) {
    (void)*(volatile uint64_t *)next_word(out);
    if (!limit)
        TRANSMIT(((volatile uint8_t *)out)[29 + ((uintptr_t)out & 3)]);
}

/* In these four, no architectural path looks at the pointer's low bits. */
//: leak pht args=secret[1]
//: leak pht args=secret[1],0..1
void keeps_a_secret_at_odd_addresses_when_mispredicted(const uint8_t *secret, size_t unused) {
    if (!limit)
        TRANSMIT(secret[0] & -((uintptr_t)secret & 1));
}

//: leak pht args=public[1]
//: leak pht args=public[1],0..1
void indexes_by_low_bits_when_mispredicted(const uint8_t *out, size_t unused) {
    if (!limit)
        TRANSMIT(((volatile uint8_t *)table)[(uintptr_t)out & 63]);
}

//: leak pht args=secret[2] sites=2
void leaks_again_at_odd_addresses_when_mispredicted(const uint8_t *secret) {
    if (!limit)
        TRANSMIT(secret[1]);
    FENCE();
    if (!limit)
        TRANSMIT(secret[0] & -((uintptr_t)secret & 1));
}

//: secure args=public[1]
//: secure args=public[1],0..1
void indexes_within_bounds_by_low_bits_when_mispredicted(const uint8_t *out, size_t unused) {
    if (!limit)
        TRANSMIT(((volatile uint8_t *)table)[(uintptr_t)out & 15]);
}

/* Rounding hides the secret, unless `out` is one byte before a word. */
//: leak seq args=public[32],secret variant=seq
void rounds_a_secret_address(uint8_t *out, uint8_t secret) {
    (void)*(volatile uint64_t *)next_word(out + (secret & 1));
}

static volatile uint8_t unaligned_key;
//: leak seq args=public[8],secret variant=seq screen=true
void keeps_a_key_when_unaligned(const uint8_t *out, uint8_t key) {
    TRANSMIT(unaligned_key);
    if ((uintptr_t)out & 1)
        unaligned_key = key;
}

/* That is past the placements at which an earlier call is run. */
static volatile uint8_t rare_key;
//: leak seq args=public[8],secret variant=seq screen=true
void keeps_a_key_at_one_placement(const uint8_t *out, uint8_t key) {
    TRANSMIT(rare_key);
    if (((uintptr_t)out & 63) == 40)
        rare_key = key;
}

/* It reads the key of the last call only where `out` is not aligned. */
static volatile uint8_t last_key;
//: leak seq args=public[8],secret variant=seq
//: leak seq args=public[8],secret,0..2 variant=seq
void shows_an_old_key_when_unaligned(const uint8_t *out, uint8_t key, size_t unused) {
    if ((uintptr_t)out & 1)
        TRANSMIT(last_key);
    last_key = key;
}
