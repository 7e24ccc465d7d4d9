"""Ranges, dependent sizes, and the rules that declare parameters by name."""

from dataclasses import replace
from pathlib import Path

import pytest

from specsym.binary.loading import load
from specsym.checker.all_cases import screen_cases
from specsym.checker.pipeline import Pipeline, Request
from specsym.checker.screen.batches import Batches
from specsym.config.ranges import DeclaredCall, instances
from specsym.config.syntax import parse_arguments
from specsym.machine.stages.clock import Clock, OutOfTime
from specsym.model.arguments import Buffer, Case, Constant
from specsym.model.errors import UsageError
from specsym.model.stops import Cause, Stop
from tests.cli.running import build, report_of, specsym

SOURCE = """\
#include <stddef.h>
unsigned char lines[256 * 64];
struct context { unsigned char last; };

int first(const unsigned char *message, size_t length) { return length ? message[0] : 0; }
int only_at_seven(const unsigned char *message, size_t length)
{ return length == 7 ? lines[message[6] * 64] : 0; }
int from_three(const unsigned char *message, size_t length)
{ return length < 3 ? 0 : lines[message[0] * 64]; }
int overruns(const unsigned char *message, size_t length) { return length == 5 ? message[5] : 0; }
int ignores(const unsigned char *message, size_t length) { return length; }

void start(struct context *context, const unsigned char *key, size_t size)
{ context->last = size == 24 ? key[23] : 0; }
int finish(const struct context *context) { return lines[context->last * 64]; }
"""
NAMED = "--variant seq --args 'message=secret[length], length=0..9'"
LABELLED = "--variant seq --args 'secret[n], 0..9@n'"


def checked(command):
    return {function["name"]: function for function in report_of(command)["functions"]}


def lengths(function):
    return [finding["witness"]["inputs"][0] for finding in function["findings"]]


def test_the_verdict_holds_for_every_length():
    build(SOURCE)
    found = checked(f"check libdemo.so -f first -f only_at_seven -f from_three -f overruns {NAMED}")
    assert [function["verdict"] for function in found.values()] == ["secure", "leak", "leak", "unknown"]
    assert lengths(found["only_at_seven"]) == ["length = 7"]
    assert (lengths(found["from_three"]), found["from_three"]["reasons"]) == (["length = 3"], [])
    [reason] = found["overruns"]["reasons"]
    assert (reason["cause"], reason["message"][-15:]) == ("buffer-overrun", "(at length = 5)")


def test_by_label_without_debug_information():
    build(SOURCE, "-g0")
    specsym(f"check libdemo.so -f only_at_seven {LABELLED} -o report.json", 1)
    specsym("replay report.json", 0)
    specsym(f"check libdemo.so -f first {LABELLED}", 0)
    assert "secret[n],0..128@n" in specsym(f"check libdemo.so -f first {NAMED}", 2).output


def test_an_empty_buffer_does_not_excuse_a_secret_that_is_never_read():
    build(SOURCE, "-g0")
    [function] = checked("check libdemo.so -f ignores --args 'secret[n], 0..3@n'").values()
    assert [reason["cause"] for reason in function["reasons"]] == ["no-secret"]


def test_cases_that_time_leaves_unchecked_are_never_secure():
    build(SOURCE)
    assert (
        "10 of 10 cases were not checked"
        in specsym(f"check libdemo.so -f first {NAMED} --timeout 1e-9", 3).output
    )


def test_slow_speculation_at_one_length_hides_no_plain_leak_at_another(monkeypatch):
    def screen(pipeline, *arguments, **keywords):
        if "pht" in pipeline.request.model.variants:
            raise OutOfTime
        return real(pipeline, *arguments, **keywords)

    real = Pipeline.screen
    monkeypatch.setattr(Pipeline, "screen", screen)
    build(SOURCE)
    [function] = checked("check libdemo.so -f only_at_seven --args 'secret[length], 0..9'").values()
    assert lengths(function) == ["length = 7"]
    assert {reason["cause"] for reason in function["reasons"]} == {"timeout"}


SPECULATIVE = """\
#include <stddef.h>
unsigned char lines[256 * 64];
volatile unsigned char flag, sink;
#define KEEP __attribute__((noipa))
void set(unsigned char value) { flag = value; }

KEEP void use(const volatile unsigned char *at) { if (flag) sink = lines[*at * 64]; }
/* In bounds at every length, but not at the least length's size. */
void last(const unsigned char *data, size_t length) { use(data + length - 1); }
/* Mispredicted, it reads byte 9, which only a buffer of more than nine bytes has. */
void ninth(const unsigned char *data, size_t length) { if (length > 9) use(data + 9); }
/* The same branch at every length, and a pointer past the end at one. */
KEEP void unless(const volatile unsigned char *at, int skips) { if (!skips) sink = lines[*at * 64]; }
void past_at_13(const unsigned char *data, size_t length) { unless(data + (length == 13) * 13, 1); }
"""


def test_windows_of_many_lengths_are_judged_at_each_length():
    build(SPECULATIVE)
    found = checked("check libdemo.so -f last -f past_at_13 --args 'public[length], 9..15'")
    assert (found["last"]["verdict"], lengths(found["past_at_13"])) == ("secure", ["length = 13"])
    [function] = checked("check libdemo.so -f ninth --args 'public[length-1], 10..14'").values()
    assert lengths(function) == ["length = 10"]


def test_joined_windows_keep_to_the_array_that_the_loop_walks():
    """Only from a low start does the window get below the array, and it stays within the structure."""
    build("""
        volatile unsigned char lines[256 * 64];
        struct plain { long a, b, c, d, e, f, g, h; unsigned char bytes[128]; };
        struct three { unsigned char first[128], unread[64], bytes[128]; };
        __attribute__((noipa)) static void walk(const unsigned char *bytes, long top, long start)
        { for (long i = top; i >= start; i--) lines[bytes[i] * 64]; __asm__("lfence"); }
        void once(struct plain *held, long start) { walk(held->bytes, 127, start); }
        void twice(struct three *held, long start)
        { walk(held->first + 60, 0, 0); walk(held->bytes, 127, start); __asm__(""); }
    """)
    found = checked("check libdemo.so -f once -f twice --variant pht --args 'public[], 0..90 by 45'")
    assert [lengths(function) for function in found.values()] == [["start = 0"]] * 2


def test_a_secret_counts_at_the_lengths_that_have_it():
    build(SPECULATIVE.replace("if (length > 9) use(data + 9)", "if (length == 5) use(data + 14)"))
    [function] = checked("check libdemo.so -f ninth --variant seq --args 'secret[20-length], 0..9'").values()
    assert lengths(function) == ["length = 5"]


def test_a_range_is_screened_at_every_placement():
    build(
        SOURCE
        + "int odd(const unsigned char *m, size_t n) { return (size_t)m % 4 == n - 2 ? lines[*m] : 0; }"
    )
    [function] = checked("check libdemo.so -f odd --variant seq --args 'secret[n], 5..9'").values()
    assert lengths(function) == ["n = 5"]
    build(
        SOURCE
        + "int odd(const unsigned char *m, size_t n) { return (size_t)m % 4 == 9 - n ? lines[*m] : 0; }"
    )
    [function] = checked("check libdemo.so -f odd --variant seq --args 'secret[n], 1..7'").values()
    assert lengths(function) in (["n = 6"], ["n = 7"])


def test_a_dispatch_table_is_in_bounds_without_symbols():
    build(
        """
        volatile int sink, flag;
        static void one(void) { sink = 1; }
        static void two(void) { sink = 2; }
        static struct table { void (*first)(void), (*second)(void); } a = {one, two}, b = {two, one};
        static struct table *volatile chosen = &a;
        void choose(void) { chosen = &b; }
        void run(void) { if (flag) chosen->second(); else chosen->first(); }
        """,
        "-g0",
        "-s",
    )
    specsym("check libdemo.so -f run", 0)


def sizes(*calls):
    declared = [DeclaredCall("f", parse_arguments(text), None) for text in calls]
    return [each.calls[-1].declarations[0].value.size for each in instances(declared)]


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        (["secret[n+16], 0..2@n"], [16, 17, 18]),
        (["secret[4*n-16], 4..5@n"], [0, 4]),
        (["secret[1 + n*4/3 - n], 0x6..9 by 3 @n"], [3, 4]),
        (["secret[a+b], 0..10 BY 10@a, 1..2@b"], [1, 2, 11, 12]),
        (["secret[arg2], 5"], [5]),
        (["16..32 by 8@n", "secret[n], @n"], [16, 24, 32]),
    ],
)
def test_sizes(calls, expected):
    assert sizes(*calls) == expected


def test_a_size_names_a_member_beside_it():
    call = DeclaredCall("f", parse_arguments("public[]{data=secret[size], size=1..2}, 9@size"), None)
    assert [each.calls[0].declarations[0].value.fields[0].value.size for each in instances([call])] == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("secret[n], public", "'n', which has no number or range; declare it, as in 0..128@n"),
        ("secret[lenght], 0..4@length", "did you mean length"),
        ("secret[n-16], 0..32@n", "has -16 bytes at n = 0"),
        ("secret[n], 9..3@n", "at least 9"),
        ("secret[n], 0..3 by 0@n", "a step of at least 1"),
        ("secret[n/0], 0..3@n", "a divisor of at least 1"),
        ("secret[n+], 0..3@n", "a number or a name"),
        ("secret[1]@n, 0..3@n", "two values have the label @n"),
        ("secret[a], 0..128@a, 0..128@b", "16641 cases, over the limit of 4096"),
        (f"secret[1], 0..{10**40}", "over the limit"),
    ],
)
def test_a_bad_range_is_explained(text, message):
    with pytest.raises(UsageError, match=message):
        sizes(text)


RULES = """\
target = "libdemo.so"
variant = "seq"

[parameters]
"message, key" = ["secret[length]", "secret[size]"]
"len*" = "0..9"

[functions]
first = ""
only_at_seven = "length=0..6"
finish = { setup = "start(public[]@context, size=16..32 by 8)", args = "@context" }
"""


def test_rules_declare_what_args_leaves_out():
    build(SOURCE)
    Path("specsym.toml").write_text(RULES)
    found = checked("check")
    assert [function["verdict"] for function in found.values()] == ["secure", "secure", "leak"]
    assert found["first"]["arguments"] == "message=secret[length], length=0..9"
    assert lengths(found["finish"]) == ["size of start = 24"]


@pytest.mark.parametrize(
    ("old", "new", "flags", "message"),
    [
        ('"message, key"', '"mesage, key"', [], "no checked function has a parameter that the rule"),
        (', "secret[size]"', "", [], "the rule 'secret[length]' does not fit"),
        ('"0..9"', '"0..."', [], "specsym.toml:4: parameters.len*"),
        ('"length=0..6"', "6", [], "specsym.toml:10: only_at_seven must be its args"),
        ("", "", ["-g0"], "nothing names the parameters of first"),
    ],
)
def test_no_rule_is_dropped_silently(old, new, flags, message):
    build(SOURCE, *flags)
    Path("specsym.toml").write_text(RULES.replace(old, new))
    assert message in specsym("check", 2).output


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", False),
        ("--write-baseline new.json", True),
        ("--fail-on pht", True),
        ("--fail-on pht --no-exhaustive", False),
    ],
)
def test_only_a_leak_that_may_pass_is_searched_through_every_case(options, expected, monkeypatch):
    def cut_short(pipeline):
        pipeline.results.stops.append(Stop(Cause.LIMIT, "cut short"))
        return report(pipeline)

    report = Pipeline.report
    monkeypatch.setattr(Pipeline, "report", cut_short)
    build(SOURCE)
    output = specsym(f"check libdemo.so -f from_three {NAMED} {options}").output
    assert ("of 10 cases were not checked" not in output) == expected


@pytest.mark.parametrize("result", ["low", "0"])
def test_what_may_be_secret_counts_at_every_length(result):
    """With no debug information, the secret may go on in the word after it."""
    build(
        "unsigned char lines[256 * 64];\n"
        "long f(long n, long low, unsigned char high)\n"
        f"{{ return n ? {result} + lines[high * 64] : low; }}\n",
        "-g0",
    )
    function = checked("check libdemo.so -f f --variant seq --args '0..1, secret'")["f"]
    assert ["leaves out" in reason["message"] for reason in function["reasons"]] == [True]


def test_a_window_keeps_to_the_implementation_that_it_began_with():
    source = """
        unsigned char lines[256 * 64];
        volatile unsigned char sink;
        struct state { unsigned char x, y; };
        static void set_x(struct state *s, unsigned char key) { s->x = key, s->y = 0; }
        static void use_y(struct state *s) { sink = lines[s->y * 64]; }
        static void set_y(struct state *s, unsigned char key) { s->y = key, s->x = 0; }
        static void use_x(struct state *s) { sink = lines[s->x * 64]; }
        static struct table { void (*set)(struct state *, unsigned char), (*use)(struct state *); }
            a = {set_x, use_y}, b = {set_y, use_x}, *chosen = &a;
        void choose(void) { chosen = &b; }
        void run(const unsigned char *key, unsigned long n)
        { struct state s; if (n == 9) sink = 1; chosen->set(&s, *key);
          if (n == 8) sink = 2; chosen->use(&s); }
        """
    build(source, "-O1")
    [image] = load(["libdemo.so"])
    request = Request(function=image.functions("run")[0], arguments=(Buffer(1, secret=True), Constant(1)))
    cases = [Case((Buffer(1, secret=True), Constant(n))) for n in range(3)]
    for some in ((), cases):
        assert screen_cases(image, request, some, {}, Clock(60)) == ({}, {}, None)
    build(source.replace("{set_y, use_x}", "{set_y, use_y}"), "-O1", name="mixed")
    [image] = load(["libmixed.so"])
    assert screen_cases(
        image, replace(request, function=image.functions("run")[0]), cases, {}, Clock(60)
    ).by_source


@pytest.mark.parametrize("null", ["0", "0..0"])
def test_a_rule_may_make_a_pointer_null(null):
    build("int f(const char *key, const char *other) { return other ? other[*key] : *key; }")
    Path("specsym.toml").write_text(
        f'target = "libdemo.so"\nvariant = "seq"\n[parameters]\nkey = "secret[1]"\nother = "{null}"\n'
    )
    assert checked("check -f f")["f"]["verdict"] == "secure"


RARE = """\
#include <stddef.h>
unsigned char lines[256 * 64], table[16];
volatile unsigned char sink;
volatile size_t count = 16;
static void look_up(size_t index) { if (index < count) sink = lines[table[index] * 64]; }
static void nothing(size_t index) {}
static void steps_out(size_t index) { if (count == 99) __asm__ volatile("in %%dx, %%eax" ::: "eax"); }
static void (*const at[41])(size_t) = {[0 ... 40] = nothing, [17] = look_up, [5 ... 9] = steps_out};
void rare(size_t length, size_t index) { at[length](index); }
"""


def test_a_dead_end_at_some_lengths_is_reported_once_and_hides_no_leak_at_another():
    build(RARE)
    [function] = checked("check libdemo.so -f rare --args length=0..40").values()
    assert lengths(function) == ["length = 17"]
    assert [reason["cause"] for reason in function["reasons"]] == ["unsupported-instruction"]
    specsym("check libdemo.so -f rare --args length=0..16", 3)


def test_hardening_closes_a_length_that_its_sample_leaves_out():
    """Of 41 lengths, the sample has every third, down from 40."""
    build(RARE.replace(", [5 ... 9] = steps_out", ""))
    specsym("harden libdemo.so -o hardened.so -f rare --args length=0..40 --jobs 0", 0)
    specsym("check hardened.so -f rare --args length=0..40", 0)


def test_hardening_a_range_ends_although_an_edge_cannot_be_fenced():
    Path("bytes.s").write_text("""
        .globl f; .type f, @function
        f:  cmp $16, %rdi
            .byte 0x72, 1  # jb over the return
            ret
            lea table(%rip), %rax
            movzbl (%rax,%rdi), %eax
            shl $6, %eax
            lea lines(%rip), %rdx
            movzbl (%rdx,%rax), %eax
            ret
        .size f, .-f
        .comm table, 16; .comm lines, 16384
    """)
    assert "open" in specsym("harden bytes.s -o fenced.s -f f --args public,0..40 --jobs 0", 1).output


def test_a_group_of_lengths_need_not_open_every_window(monkeypatch):
    """Each call reads the last byte, which is past the end only if lengths are joined."""
    monkeypatch.setattr(Batches, "_unsettled", lambda _, batch: batch)
    build(f"""{SPECULATIVE}
        void other(const unsigned char *data, size_t length) {{ use(data + length - 1); sink = 0; }}
        void either(const unsigned char *data, size_t length)
        {{ void (*volatile then)(const unsigned char *, size_t) = length < 20 ? last : other;
           then(data, length); }}
    """)
    specsym("check libdemo.so -f either --args 'public[length], 1..40'", 0)
