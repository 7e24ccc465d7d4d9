/* Less usual ways from input to a gadget. Each function named `fed_*` holds a gadget that input steers, and
   each one named `safe_*` holds no candidate. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noinline, used))
#define SEND(value) (total += lines[(value) * 64])
#define GADGET(name)                                                                               \
    APART void name(size_t index)                                                                  \
    {                                                                                              \
        if (index < count)                                                                         \
            SEND(table[index]);                                                                    \
    }
/* So that no earlier branch counts. */
#if defined(__aarch64__)
#define FENCE() __asm__ volatile("dsb sy; isb" ::: "memory")
#else
#define FENCE() __asm__ volatile("lfence" ::: "memory")
#endif

volatile size_t count = 16, setting = 3;
volatile uint8_t table[16], lines[256 * 64], total;

GADGET(fed_float) GADGET(fed_long_double) GADGET(fed_floats_in_a_structure) GADGET(fed_variadic)
GADGET(fed_variadic_float) GADGET(fed_structure_by_value) GADGET(fed_second_word) GADGET(fed_thread_local)
GADGET(fed_longjmp_value) GADGET(fed_local_after_longjmp) GADGET(fed_constructor) GADGET(fed_equal_shapes)
GADGET(fed_number_of_calls) GADGET(fed_stack_that_grows_down) GADGET(fed_pointer_to_read)
GADGET(fed_field_behind_a_buffer) GADGET(fed_global_array) GADGET(fed_local_behind_a_local)
GADGET(fed_before_the_end)
GADGET(safe_other_float) GADGET(safe_setting)

APART size_t input(void)
{
    size_t value = 0;
    read(0, &value, sizeof value);
    return value;
}

struct floats {
    double a, b, c, d;
};
struct large {
    size_t words[100];
};
struct pair {
    size_t first, second;
};

APART double scale(long value) { return value * 0.3; }
APART double hand_on(long value) { return scale(value + 1); }
APART long first_of(double a, double b) { return a * 3; }
APART long double widen(long value) { return value * 0.5L; }
APART struct floats gather(long value) { return (struct floats){1, 2, 3, value}; }
APART long last_of(struct floats given) { return given.d; }

APART void through_floats(void)
{
    fed_float(first_of(hand_on(input()), 1));
    safe_other_float(first_of(scale(setting), hand_on(input())));
    fed_long_double((long)widen(input()));
    fed_floats_in_a_structure(last_of(gather(input())));
}

APART void last_word(int number, ...)
{
    va_list list;
    size_t word = 0;

    va_start(list, number);
    while (number--)
        word = va_arg(list, size_t);
    va_end(list);
    fed_variadic(word);
}

APART void first_float(int number, ...)
{
    va_list list;

    va_start(list, number);
    fed_variadic_float((long)va_arg(list, double));
    va_end(list);
}

APART void pick(struct large given) { fed_structure_by_value(given.words[setting * 30]); }
APART struct pair make_pair(size_t value) { return (struct pair){0, value}; }
struct pair (*volatile pair_maker)(size_t) = make_pair;

APART void through_arguments(void)
{
    struct large large = {{0}};

    last_word(20, 1L, 2L, 3L, 4L, 5L, 6L, 7L, 8L, 9L, 10L, 11L, 12L, 13L, 14L, 15L, 16L, 17L, 18L, 19L, input());
    first_float(1, scale(input()));
    large.words[90] = input();
    pick(large);
    fed_second_word(pair_maker(input()).second);
}

jmp_buf resumption;
APART void jump(void) { longjmp(resumption, input()); }

APART void through_longjmp(void)
{
    volatile size_t local = 0;
    int value = setjmp(resumption);

    if (value) {
        fed_longjmp_value(value);
        fed_local_after_longjmp(local);
        return;
    }
    local = input();
    jump();
}

size_t calls;
APART void count_call(void) { calls++; }

APART void through_control(void)
{
    unsigned base = setting, index;

    if (input() == 7) {
        __asm__ volatile("nop");
        index = base * 77;
    } else {
        __asm__ volatile("nop; nop");
        index = base * 5;
    }
    fed_equal_shapes(index);
    while (input())
        count_call();
    fed_number_of_calls(calls);
}

__thread size_t own;
size_t slots[64], *top = slots + 64, entries[40];
ssize_t (*volatile reader)(int, void *, size_t) = read;
struct request {
    uint8_t text[200];
    size_t index;
};

APART void use_own(void) { fed_thread_local(own); }
APART void push(size_t value) { *--top = value; }
APART size_t pop(void) { return *top++; }
APART void use_field(size_t *field) { fed_field_behind_a_buffer(*field); }
APART void use_entry(void) { fed_global_array(entries[setting]); }
__attribute__((constructor)) static void early(int argc, char **argv) { fed_constructor(argv[1][0]); }

APART void fill_behind(size_t **holder) { **holder = input(); }

APART void fill_before(size_t *end) { end[-2] = input(); }

APART void through_an_end_pointer(void)
{
    size_t words[4] = {0};

    fill_before(words + 4);
    fed_before_the_end(words[2]);
}

APART void through_two_locals(void)
{
    struct {
        size_t index, *pointer;
    } frame = {0, &frame.index};

    fill_behind(&frame.pointer);
    fed_local_behind_a_local(frame.index);
}

APART void through_memory(void)
{
    size_t filled = 0;
    struct request request = {{0}};

    own = input();
    use_own();
    push(input());
    push(1);
    pop();
    fed_stack_that_grows_down(pop());
    reader(0, &filled, sizeof filled);
    fed_pointer_to_read(filled);
    read(0, &request, setting * 69);
    use_field(&request.index);
    entries[3] = input();
    use_entry();
}

struct {
    uint8_t data[16], key[256];
} record = {{1}};
volatile int trusted;
struct value {
    int tag;
    union {
        size_t number;
        volatile uint8_t *text;
    };
} tagged;
const char *volatile names[4] = {"a", "b", "c", "d"};

APART void fill(uint8_t *buffer, size_t size) { memset(buffer, total, size); }

APART void fed_member(uint8_t index)
{
    if (index < count)
        SEND(record.data[index]);
}

APART void safe_whole_member(size_t index)
{
    if (index < count)
        SEND(record.key[(uint8_t)index]);
}

APART void fed_local_array(uint8_t index)
{
    uint8_t before[512], data[16], after[512];

    fill(before, sizeof before);
    fill(data, sizeof data);
    fill(after, sizeof after);
    if (index < count)
        SEND(data[index]);
}

APART void fed_behind_a_setting(size_t index)
{
    FENCE();
    if (trusted)
        SEND(table[index]);
}

APART void fed_short_packet(volatile uint8_t *packet, size_t length)
{
    if (length > 100)
        SEND(packet[100]);
}

APART void fed_union(struct value *value)
{
    if (value->tag == 1)
        SEND(value->text[0]);
}

APART void fed_string(size_t index)
{
    if (index < count)
        total = strlen(names[index]);
}

APART void past_bounds(void)
{
    size_t length = input();

    fed_member(input());
    safe_whole_member(input());
    fed_local_array(input());
    fed_behind_a_setting(input());
    fed_short_packet(malloc(length), length);
    tagged.tag = input();
    tagged.number = input();
    fed_union(&tagged);
    fed_string(input());
}

int main(void)
{
    safe_setting(setting);
    through_floats();
    through_arguments();
    through_longjmp();
    through_control();
    through_an_end_pointer();
    through_two_locals();
    through_memory();
    past_bounds();
}
