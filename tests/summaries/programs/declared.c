/* What debug information tells of an import's parameters, and of the caller's variables. */
#include "gadget.h"

long one_word(long);
void narrow(uint8_t);
void reads(const uint8_t *);
void fill(void *);

//: secure args=secret[16],public[16]
CHECKED long a_stale_register(const uint8_t *key, uint8_t *out) {
    out[0] = key[0];
    return one_word(0) + 1;
}

//: unknown secret-escapes args=secret[16]
CHECKED void a_real_argument(const uint8_t *key) { narrow(key[0]); }

//: secure
CHECKED int constant_bytes_stay(void) {
    uint8_t bytes[4] = {1, 2, 3, 4};
    reads(bytes);
    return TRANSMIT(table[bytes[0]]) + GADGET(bytes[1] & 15);
}

//: secure args=secret variant=seq
CHECKED int a_secret_in_another_local(uint8_t key) {
    volatile uint8_t below = key;
    long value;
    volatile uint8_t above = key;
    fill(&value);
    return below + above;
}

uint8_t *somewhere_in(uint8_t *);
uint8_t *own_buffer(void);
void on_event(int (*)(void));
void run(void);

//: leak seq args=secret variant=seq
CHECKED int a_result_points_into_an_argument(uint8_t key) {
    uint8_t bytes[32] = {0};
    *somewhere_in(bytes) = key;
    return TRANSMIT(bytes[5]);
}

//: unknown secret-escapes args=secret variant=seq
CHECKED void a_buffer_is_kept(uint8_t key) {
    volatile uint8_t bytes[32] = {0};
    fill((void *)bytes);
    bytes[20] = key;
    run();
}

//: unknown secret-escapes args=secret variant=seq
CHECKED void a_secret_in_the_librarys_buffer(uint8_t key) {
    *own_buffer() = key;
    run();
}

static volatile uint8_t current;
static int handle(void) { return TRANSMIT(current) & 0; }

//: leak seq args=secret variant=seq
CHECKED void a_callback_is_kept(uint8_t key) {
    current = 0;
    on_event(handle);
    current = key;
    run();
}
