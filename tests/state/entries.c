// Functions that callers reach with no exported name. Those named `reached_...` are entries, and no others.
#include <stddef.h>
unsigned char probe[256 * 64] = {1}, table[16] = {1};
size_t count = 16;
#define GADGET(name) \
    __attribute__((noinline)) static int name(size_t i) { return i < count ? probe[table[i] * 64] + __LINE__ : 0; }
struct ops { int (*get)(size_t); };

GADGET(reached_in_a_table)
const struct ops exported_ops = {reached_in_a_table};

GADGET(reached_in_a_nested_table)
static struct ops inner = {reached_in_a_nested_table};
struct ops *outer[] = {&inner};

GADGET(reached_by_a_getter)
int (*getter(void))(size_t) { return reached_by_a_getter; }

GADGET(reached_in_a_returned_table)
static const struct ops private_ops = {reached_in_a_returned_table};
const struct ops *get_ops(void) { return &private_ops; }

GADGET(reached_in_a_selected_table)
static struct ops selected = {reached_in_a_selected_table}, *current;
void select_ops(void) { current = &selected; }
struct ops *get_current(void) { return current; }

GADGET(reached_as_a_callback)
void subscribe(int (*)(size_t));
void start(void) { subscribe(reached_as_a_callback); }

GADGET(reached_in_the_callers_structure)
void fill(struct ops *ops) { ops->get = reached_in_the_callers_structure; }

GADGET(reached_in_an_exported_variable)
int (*exported_hook)(size_t);
void install(void) { exported_hook = reached_in_an_exported_variable; }

GADGET(internal_one)
GADGET(internal_other)
static int (*const internal[])(size_t) = {internal_one, internal_other};
int masked(size_t i, int which) { return internal[which & 1](i & 15); }
