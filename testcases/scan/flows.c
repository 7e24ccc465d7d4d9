/* One gadget, fed in many ways. A function named `fed_*` gets the attacker's data, one named `chosen_*`
   gets a value that the attacker's data only chooses, and one named `safe_*` holds no candidate. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#define FENCED
#include "../mitigations.h"

#define APART __attribute__((noinline, used))
#define SEND(value) (total += lines[(value) * 64])
#define GADGET(name)                                                                               \
    APART void name(size_t index)                                                                  \
    {                                                                                              \
        if (index < count)                                                                         \
            SEND(table[index]);                                                                    \
    }

volatile size_t count = 16;
volatile uint8_t table[16], lines[256 * 64], total;
size_t setting = 3, remembered, mode;

GADGET(fed_argv) GADGET(fed_environment) GADGET(fed_socket) GADGET(fed_console) GADGET(fed_scanned)
GADGET(fed_line) GADGET(fed_vector) GADGET(fed_unknown_call) GADGET(fed_global) GADGET(fed_heap_field)
GADGET(fed_copy) GADGET(fed_result) GADGET(fed_callback) GADGET(fed_thread) GADGET(fed_ninth_word)
GADGET(fed_recursion) GADGET(chosen_by_result) GADGET(chosen_by_store)
GADGET(safe_setting) GADGET(safe_other_field) GADGET(safe_other_object) GADGET(safe_other_call)
GADGET(safe_overwritten) GADGET(safe_until_filled) GADGET(safe_until_returned) GADGET(safe_until_entered)

APART void safe_fenced(size_t index)
{
    if (index < count) {
        FENCE();
        SEND(table[index]);
    }
}

APART void safe_fenced_after_the_read(size_t index)
{
    if (index < count) {
        uint8_t value = table[index];
        FENCE();
        SEND(value);
    }
}

APART void safe_constant_mask(size_t index)
{
    if (index < count)
        SEND(table[index & 15]);
}

APART void safe_never_transmitted(size_t index)
{
    if (index < count)
        total = table[index];
}

APART void safe_past_the_window(size_t index)
{
    FENCE();
    if (index < count) {
        __asm__ volatile(".rept 300\n\tnop\n\t.endr" ::: "memory");
        SEND(table[index]);
    }
}

APART uint8_t fed_read_for_the_caller(size_t index)
{
    return index < count ? table[index] : 0;
}

APART void fed_store(size_t index, volatile uint8_t *buffer)
{
    if (index < count)
        buffer[index] = 1;
}

APART void fed_store_to_a_global(size_t index)
{
    if (index < count)
        table[index] = 1;
}

struct message {
    size_t kind, index;
};
struct message *volatile kept, *volatile spare;
void (*volatile hook)(size_t) = fed_callback;

APART size_t same(size_t value) { return value + count; }
APART void *allocate(size_t size) { void *block = malloc(size); if (!block) abort(); return block; }
APART void *in_thread(void *shared) { fed_thread(*(size_t *)shared); return 0; }
APART void later(void) { fed_global(remembered); chosen_by_store(mode); }
APART void down(size_t depth, size_t value) { if (depth) { down(depth - 1, value); total = 0; } else fed_recursion(value); }
APART void fill(volatile size_t *place) { *place = setting; }
APART size_t produce(void) { return setting; }

APART void many(size_t a, size_t b, size_t c, size_t d, size_t e, size_t f, size_t g, size_t h, size_t i)
{
    total = a + b + c + d + e + f + g + h;
    fed_ninth_word(i);
}

APART size_t classify(size_t value)
{
    if (value == 77) {
        __asm__ volatile("");
        return 5;
    }
    __asm__ volatile("nop");
    return 900;
}

APART void from_sources(char **arguments)
{
    size_t received, scanned, gathered, capacity = 0;
    char *line = 0;
    struct iovec vector = {&gathered, sizeof gathered};

    fed_argv(strtoul(arguments[1], 0, 10));
    fed_environment(getenv("INDEX")[0]);
    recv(3, &received, sizeof received, 0);
    fed_socket(received);
    fed_console(getchar());
    scanf("%zu", &scanned);
    fed_scanned(scanned);
    getline(&line, &capacity, stdin);
    fed_line(line[2]);
    readv(0, &vector, 1);
    fed_vector(gathered);
    fed_unknown_call(gethostid());
}

APART void through_memory(size_t input)
{
    size_t copy;
    pthread_t thread;

    kept = allocate(sizeof *kept);
    spare = allocate(sizeof *spare);
    kept->kind = spare->index = setting;
    kept->index = remembered = input;
    fed_heap_field(kept->index);
    safe_other_field(kept->kind);
    safe_other_object(spare->index);
    memcpy(&copy, &kept->index, count / 2);
    fed_copy(copy);
    pthread_create(&thread, 0, in_thread, &remembered);
}

APART void through_calls(size_t input)
{
    volatile size_t reused = input;

    fed_result(same(input));
    safe_other_call(same(setting));
    hook(input);
    many(1, 2, 3, 4, 5, 6, 7, 8, input);
    down(count, input);
    reused = setting;
    safe_overwritten(reused);
    SEND(fed_read_for_the_caller(input));
    chosen_by_result(classify(input));
    if (input == 99) {
        __asm__ volatile("");
        mode = 4000;
    }
}

APART void without_input(void)
{
    volatile size_t filled;

    safe_setting(setting);
    fill(&filled);
    safe_until_filled(filled);
    safe_until_returned(produce());
    safe_until_entered(count);
}

int main(int argc, char **argv)
{
    size_t input;

    read(0, &input, sizeof input);
    from_sources(argv);
    through_memory(input);
    through_calls(input);
    later();
    without_input();
    safe_fenced(input);
    safe_fenced_after_the_read(input);
    safe_constant_mask(input);
    safe_never_transmitted(input);
    safe_past_the_window(input);
    fed_store(input, malloc(16));
    fed_store_to_a_global(input);
}
