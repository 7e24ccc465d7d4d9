/* Ways from a library's callers to a gadget. Each function named `fed_*` holds one that they steer. */
#include <stddef.h>
#include <stdint.h>

#define APART __attribute__((noinline, used))
#define GADGET(name)                                                                               \
    APART static void name(size_t index)                                                           \
    {                                                                                              \
        if (index < count)                                                                         \
            total = lines[table[index] * 64];                                                      \
    }

static volatile size_t count = 16, setting = 3;
static volatile uint8_t table[16], lines[256 * 64], total;

GADGET(fed_exported_table) GADGET(fed_getter) GADGET(fed_float) GADGET(fed_variable) GADGET(fed_thread_local)
GADGET(fed_callback_output) GADGET(fed_structure) GADGET(safe_setting)

struct large {
    size_t words[30];
};

void (*const operations[])(size_t) = {fed_exported_table};
size_t requested;
static __thread size_t own;

void *getter(void) { return (void *)fed_getter; }
void scale(double value) { fed_float((long)value); }
void serve(void) { fed_variable(requested); }
void remember(size_t value) { own = value; }
void recall(void) { fed_thread_local(own); }
void take(struct large given) { fed_structure(given.words[25]); }
void idle(void) { safe_setting(setting); }

void ask(void (*callback)(size_t *))
{
    size_t index = 0;
    callback(&index);
    fed_callback_output(index);
}

/* Its caller may pass it any of the library's functions that it has a pointer to. */
APART static uint8_t fed_behind_an_unknown_pointer(size_t index) { return table[index]; }
void *other_getter(void) { return (void *)fed_behind_an_unknown_pointer; }

void look_up(size_t index, uint8_t (*at)(size_t))
{
    if (index < count)
        total = lines[at(index) * 64];
}

/* The callback may do anything with what it is given. */
void fed_argument_of_a_callback(size_t index, void (*callback)(uint8_t))
{
    if (index < count)
        callback(table[index]);
}
