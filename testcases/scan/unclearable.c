/* Real gadgets that a check from the function which holds them would not see. One macro picks the case. */
#include <signal.h>
#include <stdint.h>
#include <unistd.h>

#define APART __attribute__((noinline, used))
#define SEND(value) (total = lines[(value) * 64])

size_t count = 16;
volatile uint8_t table[16], lines[256 * 64], total;
struct {
    uint8_t data[16], key[256];
} record = {{1}};

static inline size_t input(void)
{
    size_t value = 0;
    read(0, &value, sizeof value);
    return value;
}

#if defined(THREAD_LOCAL)
__thread size_t own;

APART void use(void)
{
    if (own < count)
        SEND(table[own]);
}

int main(void)
{
    own = input();
    use();
}
#elif defined(SIGNAL)
volatile size_t latest;
static void handler(int number) { latest = input(); }

APART void use(void)
{
    size_t index;

    latest = 0;
    index = latest;
    if (index < count)
        SEND(table[index]);
}

int main(void)
{
    signal(SIGINT, handler);
    use();
}
#elif defined(NAMED_SOURCE)
APART void fetch(volatile size_t *index) { *index = 1; }

int main(void)
{
    volatile size_t fetched;
    size_t index;

    fetch(&fetched);
    index = fetched;
    if (index < count)
        SEND(table[index]);
}
#elif defined(ALIASES)
APART void use(volatile uint8_t *out, volatile uint8_t *in, size_t index)
{
    if (index < count) {
        *out = table[index];
        SEND(*in);
    }
}

int main(void) { use(&total, &total, input()); }
#else
APART void use(uint8_t index)
{
    if (index < count)
#if defined(STORE)
        record.data[index] = 1;
#elif defined(CLAMPED_STORE)
    {
        size_t mask = -(size_t)(index < 16);
        __asm__("" : "+r"(mask));
        record.data[index & mask] = 1;
    }
#else
        SEND(record.data[index]);
#endif
}

int main(void) { use(input()); }
#endif
