"""Which of a module's checked indices are likely: requests, sure pointers, and what a clamp has mended."""

import pytest

from specsym.api.scan import scan
from tests.scan.test_kernel_files import compiled

OTHERS = range(30)
SOURCE = """#include "stand_in.h"
MODULE_LICENSE("GPL");
#define APART __attribute__((noipa))
struct list_head { void *next, *prev; };
struct device { struct list_head link; unsigned long selected; struct query *buffer; };
struct query { unsigned long index; };
int *values;
void unknown(void), (*hook)(void *);
#define LOAD(index) ((index) < 16 ? values[index] : -EINVAL)

int asked_number(struct device *d, unsigned long index) { return LOAD(index); }
int asked_record(struct device *d, struct query *q) { return LOAD(q->index) + 1; }
int state_of_another(struct device *d, struct device *other) { return LOAD(other->selected) + 2; }
int never_checked(struct device *d, unsigned long index) { return d->selected ? values[index] : 0; }
APART int inner(struct device *d, unsigned long index) { return LOAD(index) + 3; }
int calls_inner(struct device *d) { return inner(d, d->selected) + 1; }

#define COPIED(then) (void *from) { \\
    struct query q; \\
    return copy_from_user(&q, from, sizeof q) ? -EINVAL : then + 1; }
APART int among_wild_pointers(struct query *q) { return LOAD(q->index) + 4; }
int copies COPIED(among_wild_pointers(&q))

APART static int in_a_kept_buffer(struct query *q) { return LOAD(q->index) + 7; }
int fills(struct device *d, void *from) {
    return copy_from_user(d->buffer, from, sizeof(struct query)) ? -EINVAL : in_a_kept_buffer(d->buffer) + 1;
}
APART static int checked_by_its_caller(struct query *q) { return values[q->index]; }
int validates COPIED((q.index < 16 ? checked_by_its_caller(&q) : 0))

APART static int clamp_in_place(struct query *q) {
    if (q->index >= 16) return 0;
    q->index = array_index_nospec(q->index, 16);
    unknown();
    return 1;
}
APART static int after_clamp_in_place(struct query *q) { return LOAD(q->index) + 5; }
int clamps COPIED((clamp_in_place(&q) && after_clamp_in_place(&q)))

APART static int after_late_mask(unsigned long index) { return LOAD(index) + 6; }
int masks(struct device *d, unsigned long index) {
    unsigned long mask;
    __asm__ volatile("cmp $16, %1; sbb %0, %0" : "=r"(mask) : "r"(index) : "cc");
    if (d->selected) unknown();
    return after_late_mask(index & mask) + 1;
}
""" + "".join(f"long other{n}; void hands_out{n}(void) {{ hook(&other{n}); }}\n" for n in OTHERS)


@pytest.fixture(scope="module")
def doubts(tmp_path_factory):
    module = compiled(tmp_path_factory.mktemp("tiers") / "m.ko", SOURCE, "-g")
    report = scan(module, all=True, confirm=False)
    return {each.name: each.findings[0].gadget.doubt for each in report.functions if each.findings}


def test_a_checked_request_is_likely_and_state_is_not(doubts):
    assert not doubts["asked_number"]
    assert not doubts["asked_record"]
    assert all(doubts[name] for name in ("state_of_another", "never_checked", "inner"))


def test_a_sure_pointer_is_not_lost_among_guessed_ones(doubts):
    """Any global function may be what `hook` calls, so its parameter has too many targets."""
    assert not doubts["among_wild_pointers"]


@pytest.mark.parametrize("name", ["in_a_kept_buffer", "checked_by_its_caller"])
def test_a_copy_from_user_space_is_followed_into_callees(doubts, name):
    assert not doubts[name]


@pytest.mark.parametrize("name", ["after_clamp_in_place", "after_late_mask"])
def test_a_second_check_of_a_clamped_index_is_doubtful(doubts, name):
    assert doubts[name]
