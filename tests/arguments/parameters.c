/* Each function leaks `k`, or a part of it, and nothing else. */
typedef unsigned char u8;
struct view { const u8 *data; unsigned long length; };
struct cursor { const u8 *data; unsigned long position; };
struct block { unsigned long long words[4]; };
struct large { u8 bytes[5000]; const u8 *more; };

volatile u8 box[256 * 64] __attribute__((aligned(64)));
#define LEAK(x) box[(u8)(x) * 64]

struct block returns(const u8 *k, const u8 *other) { return (struct block){{LEAK(k[0])}}; }
/* gcc folds this into the one above, and then gives it no address in DWARF. */
struct block folded(const u8 *k, const u8 *other) { return (struct block){{LEAK(k[0])}}; }
int after_view(struct view other, u8 k) { return LEAK(k); }
int last_byte(struct view other, struct view k) { return LEAK(k.data[k.length - 1]); }
int at_cursor(struct cursor k) { return LEAK(k.data[k.position]); }
int by_value(struct block other, struct block k) { return LEAK(k.words[3] >> 56); }
int in_large(struct large k) { return LEAK(k.bytes[4999]); }
int behind_large(struct large k) { return LEAK(k.more[0]); }
int top_byte(int other, unsigned long long k) { return LEAK(k >> 56); }
int sign(int other, signed char k) { return k < 0 ? LEAK(0) : 0; }

int swapped(int other, int k)
{
    int first = other;
    other = k;
    k = first;
    return LEAK(other);
}

int variadic(int count, ...)
{
    __builtin_va_list list;
    __builtin_va_start(list, count);
    __builtin_va_arg(list, int);
    return LEAK(__builtin_va_arg(list, int));
}

void compares(int other, double k)
{
    if (k > 1.0)
        LEAK(0);
}

__attribute__((noinline)) static int moved(int unused, u8 other, u8 k) { return LEAK(k) + other; }
int calls_moved(int a, u8 b, u8 c) { return moved(a, b, c) + 1; }

/* These stay within a line, or the table, only because of what their types allow. */
int by_bool(_Bool k) { return box[k]; }
int by_char(u8 k) { return box[k >> 2]; }

int checked(const struct cursor *at, int limit)
{
    return at->position < limit ? LEAK(box[at->position]) : 0;
}
