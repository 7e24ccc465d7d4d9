/* Calls to code with no body and no summary. */
#include <setjmp.h>

#include "gadget.h"

struct request { size_t kind, index; };
struct wrapper { long flags; struct request *request; };
struct hooks { int (*on_item)(size_t); };

void fill(void *);
long count_of(int);
void each(int (*)(size_t));
void with_context(int (*)(void *), void *);
void install(const struct hooks *);

//: leak pht
CHECKED int writes_a_local(void) {
    size_t index = 0;
    fill(&index);
    return GADGET(index);
}

//: leak pht
CHECKED int writes_through_two_pointers(void) {
    struct request request = {0, 0};
    struct wrapper wrapper = {0, &request};
    fill(&wrapper);
    return GADGET(request.index);
}

static uint8_t large[1 << 20];

//: leak pht globals=initial
CHECKED int writes_a_large_global(void) {
    fill(large);
    size_t index = large[700000];
    return GADGET(index);
}

//: leak pht
CHECKED int writes_the_callers_object(struct request *request) {
    request->index = 0;
    fill(request);
    return GADGET(request->index);
}

//: leak pht
CHECKED int writes_behind_the_callers_object(struct wrapper *wrapper) {
    struct request *request = wrapper->request;
    request->index = 0;
    fill(wrapper);
    return GADGET(request->index);
}

//: leak seq args=secret variant=seq
CHECKED int a_pointer_may_stay(uint8_t key) {
    static struct request request;
    struct wrapper wrapper = {0, &request};
    fill(&wrapper);
    wrapper.request->index = key;
    return TRANSMIT(*(volatile size_t *)&request.index);
}

static const uint8_t steps[4] = {1, 2, 3, 4};

//: secure
CHECKED int leaves_read_only_memory(void) {
    fill((void *)steps);
    return TRANSMIT(table[*(const volatile uint8_t *)steps]);
}

static __attribute__((noinline)) long filled(void) {
    long value = 0;
    fill(&value);
    return value;
}

//: secure
CHECKED int leaves_saved_registers(size_t index) {
    index &= 15;
    __asm__ volatile("" : "+r"(index));
    long sum = filled() + filled();
    return sum ? TRANSMIT(table[index]) : 0;
}

//: secure
CHECKED long in_a_loop(int rounds) {
    long sum = 0;
    while (rounds--)
        sum += filled();
    return sum;
}

static int on_item(size_t index) { return GADGET(index); }
static int on_item_masked(size_t index) { return TRANSMIT(table[index & 15]); }

//: leak pht
CHECKED void calls_back(void) { each(on_item); }

//: secure
CHECKED void calls_back_harmlessly(void) { each(on_item_masked); }

static const struct hooks hooks = {on_item};

//: leak pht
CHECKED void calls_back_through_a_table(void) { install(&hooks); }

extern int (*library_hook)(size_t);

//: leak pht
CHECKED void calls_back_through_its_own_variable(void) {
    library_hook = on_item;
    count_of(0);
}

volatile uint8_t hidden, shown;
static int advance(void *context) { shown = hidden; return 0; }
static int copy_out(void *context) { *(uint8_t *)context = hidden; return 0; }

//: leak seq secret=hidden variant=seq globals=initial
CHECKED int goes_on_after_a_callback(void) {
    with_context(advance, 0);
    return TRANSMIT(shown);
}

//: unknown secret-escapes secret=hidden variant=seq
CHECKED int a_callback_fills_its_context(void) {
    uint8_t context = 0;
    with_context(copy_out, &context);
    return TRANSMIT(context);
}

//: unknown secret-escapes args=secret[16]
CHECKED void gets_a_secret(uint8_t *key) { fill(key); }

//: unknown secret-escapes args=public,secret
CHECKED void gets_a_secret_two_pointers_away(struct wrapper *wrapper, size_t key) {
    wrapper->request->index = key;
    __asm__ volatile("" : "=r"(key) : : "memory");
    fill(wrapper);
}

static jmp_buf back;
static __attribute__((noinline)) void give_up(int why) { longjmp(back, why); }

//: leak seq args=secret variant=seq
CHECKED int after_longjmp(volatile uint8_t key) {
    if (setjmp(back) == 7)
        return TRANSMIT(key);
    give_up(7);
    return 0;
}

//: secure args=secret variant=seq
CHECKED int longjmp_gives_its_value(volatile uint8_t key) {
    switch (setjmp(back)) {
    case 0:
        give_up(0);
    case 1:
        return key;
    default:
        return TRANSMIT(key);
    }
}

//: unknown|leak
CHECKED void overwrites_its_return_address(size_t index, size_t value) {
    volatile size_t slots[4];
    if (index < 4)
        slots[index] = value;
    count_of(0);
    __asm__ volatile("");
}

size_t strlen(const char *);

//: secure args=secret[16],public screen=true
CHECKED size_t measures_one_of_several_literals(const uint8_t *key, int which) {
    const char *text = "the first";
    if (which) {
        __asm__ volatile("");
        text = "and the second";
    }
    __asm__ volatile("" : "+r"(text));
    size_t length = strlen(text);
    return length + key[0];
}

static inline long system_call(long x86_64, long x86, long aarch64, long first, long second, long third) {
#if defined(__x86_64__)
    __asm__ volatile("syscall" : "+a"(x86_64) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
    return x86_64;
#elif defined(__i386__)
    __asm__ volatile("int $0x80" : "+a"(x86) : "b"(first), "c"(second), "d"(third) : "memory");
    return x86;
#else
    register long number __asm__("x8") = aarch64, x0 __asm__("x0") = first;
    register long x1 __asm__("x1") = second, x2 __asm__("x2") = third;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(number), "r"(x1), "r"(x2) : "memory");
    return x0;
#endif
}

//: secure
CHECKED long asks_for_its_process(void) { return system_call(39, 20, 172, 0, 0, 0); }

//: leak pht
CHECKED int reads_an_index(void) {
    size_t index = 0;
    system_call(0, 3, 63, 0, (long)&index, sizeof index);
    return GADGET(index);
}

//: unknown system-call
CHECKED long makes_an_unknown_system_call(void) { return system_call(9999, 9999, 9999, 0, 0, 0); }
