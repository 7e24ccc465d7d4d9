// Ways from input to a gadget that C++ and its libraries add. Each function named `fed_*` holds one that input steers.
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noinline, used))
#define GADGET(name)                                                                               \
    extern "C" APART void name(size_t index)                                                       \
    {                                                                                              \
        if (index < count)                                                                         \
            total = lines[table[index] * 64];                                                      \
    }

volatile size_t count = 16;
volatile uint8_t table[16], lines[256 * 64], total;

GADGET(fed_thrown) GADGET(fed_before_a_throw) GADGET(fed_by_whether_it_throws) GADGET(fed_virtual_call)

APART size_t input()
{
    size_t value = 0;
    read(0, &value, sizeof value);
    return value;
}

APART void throw_input() { throw input(); }

APART void fill_and_throw(size_t *place)
{
    *place = input();
    throw 1;
}

APART void validate(size_t value)
{
    if (value == 3)
        throw 1;
}

struct Handler {
    virtual void take(size_t) {}
};
struct Indexer : Handler {
    void take(size_t index) override { fed_virtual_call(index); }
};

APART Handler *choose() { return total ? new Indexer : new Handler; }

APART size_t outcome()
{
    try {
        validate(input());
    } catch (...) {
        return 900;
    }
    return 1;
}

extern "C" APART void fed_length(size_t length)
{
    uint8_t copy[64] = {0};

    if (length <= count) {
        memcpy(copy, (const void *)table, length);
        total = lines[copy[20] * 64];
    }
}

int main()
{
    size_t filled = 0;

    fed_length(input());
    choose()->take(input());
    fed_by_whether_it_throws(outcome());
    try {
        throw_input();
    } catch (size_t index) {
        fed_thrown(index);
    }
    try {
        fill_and_throw(&filled);
    } catch (...) {
        fed_before_a_throw(filled);
    }
}
