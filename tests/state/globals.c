// Globals that code may or may not change. Each function's argument is a secret, and its name gives the verdict.
// A mask starts as zero, so `probe[secret & mask]` leaks exactly if some code can change the mask.
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define OWN __attribute__((visibility("hidden")))
#define APART __attribute__((noinline))
#define SHOW(name, mask) int name(size_t secret) { return probe[secret & (mask)]; }
typedef int method(size_t);
static const volatile unsigned char probe[4096] = {1};
struct settings { size_t pad[5], mask; };
struct methods { method *first, *second; };
APART static int leaky(size_t secret) { return probe[secret & 4095]; }
APART static int steady(size_t secret) { return secret ^ 1; }
APART static int also_steady(size_t secret) { return secret + 3; }

OWN size_t stored;
void set_stored(size_t n) { stored = n; }
SHOW(leak_stored, stored)

size_t exported;
void set_exported(size_t n) { exported = n; }
SHOW(leak_through_the_got, exported)

size_t untouched;
SHOW(secure_exported_but_never_written, untouched)

OWN size_t parsed;
void parse(const char *text) { sscanf(text, "%zu", &parsed); }
SHOW(leak_written_by_an_import, parsed)

OWN struct settings field;
APART static void set_field(struct settings *s, size_t n) { s->mask = n; }
OWN struct settings other_field;
void set_fields(size_t n) { set_field(&field, n); set_field(&other_field, n + 1); }
SHOW(leak_written_by_a_callee, field.mask)

OWN struct settings copied;
void copy_in(const void *from, size_t n) { memcpy(&copied, from, n); }
SHOW(leak_copied_into, copied.mask)

OWN struct settings assigned;
void assign(const struct settings *from) { assigned = *from; }
SHOW(leak_assigned_whole, assigned.mask)

OWN size_t pointed_to;
OWN size_t *pointer = &pointed_to;
void set_pointed_to(size_t n) { *pointer = n; }
SHOW(leak_through_a_relocated_pointer, pointed_to)

OWN size_t listed[2], unlisted;
static size_t *const list[] = {&unlisted, &listed[1], &listed[0]};
void set_listed(unsigned i, size_t n) { *list[i % 3] = n; }
SHOW(leak_through_a_table_of_pointers, listed[1])

OWN struct settings later;
OWN struct settings *current;
void select_later(void) { current = &later; }
void set_current(size_t n) { current->mask = n; }
SHOW(leak_through_a_stored_pointer, later.mask)

OWN struct settings got;
APART OWN struct settings *getter(int used) { got.pad[0] += used; return &got; }
void set_got(size_t n) { getter(n & 1)->mask = n; }
SHOW(leak_through_a_getter, got.mask)

OWN struct settings handed_out;
struct settings *get_settings(void) { return &handed_out; }
SHOW(leak_handed_to_the_caller, handed_out.mask)

OWN size_t on_heap;
size_t **remember(void) { size_t **p = malloc(sizeof *p); *p = &on_heap; return p; }
void set_remembered(size_t **p, size_t n) { **p = n; }
SHOW(leak_through_the_heap, on_heap)

OWN size_t in_frame;
struct request { size_t value, *out; };
APART OWN void serve(const struct request *r) { *r->out = r->value; }
void request(size_t n) { struct request r = {n, &in_frame}; serve(&r); }
SHOW(leak_through_a_structure_on_the_stack, in_frame)

OWN size_t seventh;
APART OWN void many(int a, int b, int c, int d, int e, int f, int g, int h, size_t *p) { *p = a + b + c + d + e + f + g + h; }
void pass_many(int a) { many(a, a, a, a, a, a, a, a, &seventh); }
SHOW(leak_through_a_stack_argument, seventh)

OWN size_t filled[64];
void fill(size_t n) { for (int i = 1; i <= 64; i++) filled[i - 1] = n * i; }
SHOW(leak_filled_by_a_loop, filled[63])

OWN size_t downward[64];
void fill_down(size_t n, size_t k) { for (size_t *p = downward + 64; k--;) *--p = n; }
SHOW(leak_filled_downward, downward[3])

OWN size_t letters[26];
void set_letter(size_t c, size_t n) { letters[c - 'a'] = n; }
SHOW(leak_through_a_biased_index, letters[2])

OWN struct settings switched;
void set_option(int option, size_t n) {
    struct settings *volatile keep = &switched, *s = keep;
    switch (option) {
    case 0: s->pad[0] = n; break;
    case 1: s->pad[1] = n + 1; break;
    case 2: s->pad[2] = n * 3; break;
    case 3: s->mask = n; break;
    case 4: s->pad[3] = n ^ 5; break;
    case 5: s->pad[4] = n - 9; break;
    }
}
SHOW(leak_set_in_a_switch, switched.mask)

static __thread size_t per_thread;
void set_per_thread(size_t n) { per_thread = n; }
SHOW(leak_thread_local, per_thread)

static __thread size_t initial_exec __attribute__((tls_model("initial-exec")));
void set_initial_exec(size_t n) { initial_exec = n; }
SHOW(leak_thread_local_by_offset, initial_exec)

OWN size_t atomic;
void add_atomically(size_t n) { __atomic_fetch_add(&atomic, n, __ATOMIC_SEQ_CST); }
SHOW(leak_changed_atomically, atomic)

OWN size_t once_mask;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static void run_once(void) { once_mask = 255; }
void start_once(void) { pthread_once(&once, run_once); }
SHOW(leak_set_by_a_callback, once_mask)

OWN size_t only_read[4] = {0, 0, 0, 1};
APART OWN size_t sum(const size_t *p, size_t n) { size_t s = 0; while (n--) s += *p++; return s; }
size_t sum_only_read(size_t n) { return sum(only_read, n) + only_read[n & 3] + !memcmp(only_read, &n, n); }
SHOW(secure_only_read, only_read[1])

OWN size_t few = 1;
void set_two(void) { few = 2; }
int secure_one_of_a_few_constants(size_t secret) { return few == 3 ? leaky(secret) : 0; }
int leak_one_of_a_few_constants(size_t secret) { return few == 2 ? leaky(secret) : 0; }

OWN struct settings beside = {{1}, 0};
void set_beside(size_t n) { beside.pad[4] = n; }
SHOW(secure_beside_a_written_field, beside.mask)

OWN method *replaced = steady;
void replace(void) { replaced = leaky; }
int leak_function_pointer(size_t secret) { return replaced(secret); }

OWN method *chosen;
APART static void choose(method *m) { chosen = m; }
APART OWN method *best(int fast) { return fast ? steady : also_steady; }
void choose_best(int fast) { if (fast > 9) choose(steady); else chosen = best(fast); }
int secure_function_pointer(size_t secret) { return chosen(secret); }

OWN struct methods portable = {steady, steady}, fast = {also_steady, leaky};
OWN struct methods *methods = &portable;
void go_fast(void) { methods = &fast; }
int secure_dispatch_table(size_t secret) { return methods->first(secret); }
int leak_dispatch_table(size_t secret) { return methods->second(secret); }

static method *const candidates[] = {steady, also_steady, leaky};
OWN method *picked = steady;
void pick(unsigned i) { picked = candidates[i % 3]; }
int leak_picked_from_a_table(size_t secret) { return picked(secret); }

OWN method *hook = steady;
void set_hook(method *m) { hook = m; }
int unknown_set_by_the_caller(size_t secret) { return hook(secret & 0) + 1; }

OWN size_t constructed;
__attribute__((constructor)) static void construct(void) { constructed = 255; }
SHOW(leak_set_by_a_constructor, constructed)

OWN size_t cleared = 255;
OWN method *settled = leaky;
__attribute__((constructor)) static void settle(void) { cleared = 0; settled = steady; }
int secure_after_a_constructor(size_t secret) { return probe[secret & cleared] + settled(secret); }

OWN unsigned char computed[256] = {9};
__attribute__((constructor)) static void compute(void) { for (int i = 0; i < 256; i++) computed[i] = i * 37 + 1; }
int secure_table_of_a_constructor(size_t secret) { return computed[7] == 4 ? 0 : leaky(secret); }
int leak_table_of_a_constructor(size_t secret) { return computed[7] == 4 ? leaky(secret) : 0; }

static method *resolve(void) { return rand() ? steady : leaky; }
int resolved(size_t) __attribute__((ifunc("resolve")));
int leak_ifunc(size_t secret) { return resolved(secret) + 1; }
