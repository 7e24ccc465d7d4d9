// Secrets that one call leaves for another. `key` is secret, and so is each function's argument.
static const volatile unsigned char probe[4096] = {1};
unsigned char key[16] = {9, 8, 7};
static unsigned char early[16], late[16], ring[16], *cursor = ring;
static unsigned calls;

__attribute__((constructor)) static void expand_early(void) { for (int i = 0; i < 16; i++) early[i] = key[i] ^ 0x36; }
int leak_expanded_by_a_constructor(unsigned char secret) { return probe[early[3]] + secret; }

void expand_late(void) { for (int i = 0; i < 16; i++) late[i] = key[i] ^ 0x5c; }
int leak_expanded_by_another_function(unsigned char secret) { return probe[late[3]] + secret; }

int leak_on_the_second_call(unsigned char secret) {
    static unsigned char previous;
    int result = probe[previous];
    previous = secret;
    return result;
}

void move_cursor(unsigned n) { cursor = ring + (n & 15); }
int leak_through_a_cursor(unsigned char secret) { *cursor = secret; return probe[ring[3]]; }

int secure_counter(unsigned char secret) { return probe[calls++ & 255] + secret; }

// Its callers vouch for the index, so the key goes nowhere but into the ring.
static volatile unsigned level;
void set_level(unsigned new_level) { level = new_level; }
void log_key(unsigned long index) { if (level) ring[index] = key[0]; }
int secure_beside_a_free_index(unsigned char secret) { return probe[level & 255] + secret; }

// Neither function names both the key and its schedule.
static unsigned char schedule[16];
__attribute__((noipa)) static void set_key(const unsigned char *from) { for (int i = 0; i < 16; i++) schedule[i] = from[i] ^ 7; }
void start_session(void) { set_key(key); }
int leak_passed_to_a_setter(unsigned char secret) { return probe[schedule[3]] + secret; }

// The writer that has the key comes after many that do not.
static volatile unsigned char crowded;
#define SETTER(n) void set_crowded_##n(unsigned char value) { crowded = value + n; }
SETTER(1) SETTER(2) SETTER(3) SETTER(4) SETTER(5) SETTER(6) SETTER(7) SETTER(8) SETTER(9)
unsigned arc4random(void);
void seed_crowded(void) { crowded = arc4random(); }
int leak_from_a_tenth_writer(unsigned char secret) { return probe[crowded] + secret; }

// Too long to follow, so it matters only whether a secret there would leak.
static volatile unsigned char stretched;
void stretch_key(void) { for (volatile int round = 0; round < 1000000; round++) {} stretched = key[0]; }
int unknown_after_a_long_writer(unsigned char secret) { return probe[stretched] + secret; }
int secure_after_a_long_writer(unsigned char secret) { return stretched + secret; }

// The secret that may be there is used only where the block is not aligned to 32 bytes.
int unknown_at_another_placement(unsigned char secret) {
    unsigned char *block = __builtin_malloc(8);
    __asm__ volatile("" : "+r"(block));
    return ((unsigned long)block & 16 ? probe[stretched] : 0) + stretched + secret;
}

// And here only by the next call.
static volatile unsigned char handed_on;
int unknown_a_call_later(unsigned char secret) { int old = probe[handed_on]; handed_on = stretched; return old + secret; }

// Its only caller passes a constant, but the check declares the argument secret.
static volatile unsigned char stepped;
__attribute__((noipa)) static int leak_though_its_caller_is_harmless(unsigned char secret) { int old = probe[stepped]; stepped = secret; return old; }
int self_test(void) { return leak_though_its_caller_is_harmless(7); }

// The value is a constant, and the key picks where it goes.
static volatile unsigned char left, right;
void pick(void) {
    volatile unsigned char *chosen = &left;
    __asm__("test $1, %1; cmovne %2, %0" : "+r"(chosen) : "r"((unsigned)key[0]), "r"(&right) : "cc");
    *chosen = 1;
}
int leak_picked_by_the_key(unsigned char secret) { return probe[left] + secret; }
