// Calls through a global that callers set, behind a test that fails only on a mispredicted path.
static const volatile unsigned char probe[256 * 64] = {1};
static volatile int misused, sink;

static void (*volatile handler)(void);
void set_handler(void (*new_handler)(void)) { handler = new_handler; }
__attribute__((noipa)) static void report(void) { void (*now)(void) = handler; if (now) now(); sink = 0; }

// No register of the call may lead to the key.
static const unsigned char *volatile kept;
#define FORGET() __asm__ volatile("xor %%edi, %%edi" ::: "rdi", "memory")
int secure_with_a_handler(const unsigned char *key) { sink = *key; FORGET(); if (misused) report(); return 0; }
int leak_after_a_handler(const unsigned char *key) {
    kept = key;
    FORGET();
    if (misused) { report(); return probe[*kept * 64]; }
    return 0;
}

static void (*volatile logger)(int);
void set_logger(void (*new_logger)(int)) { logger = new_logger; }
int unknown_when_it_is_passed_the_key(const unsigned char *key) { if (misused) logger(*key); return 0; }

// With a wrong tag, the attacker's number is the target.
static volatile union { void (*function)(void); unsigned long number; } either;
void set_number(unsigned long number) { either.number = number; }
unsigned long get_number(void) { return either.number; }
int unknown_through_a_union(const unsigned char *key) { sink = *key; FORGET(); if (misused) either.function(); return 0; }

// This one may be a function of the library's own.
struct methods { void (*dump)(void); };
static void (*volatile copied)(void);
void use_methods(const struct methods *methods) { copied = methods->dump; }
int unknown_when_it_is_copied(const unsigned char *key) { sink = *key; FORGET(); if (misused) copied(); return 0; }

// So may this one: the library calls its own setter through a pointer.
static void (*volatile installed)(void);
__attribute__((noipa)) void install(void (*function)(void)) { installed = function; }
static void (*volatile installer)(void (*)(void));
void reset(void) { install(0); installer = install; }
void use_installer(const struct methods *methods) { installer(methods->dump); }
__attribute__((noipa)) static void notify(void) { void (*now)(void) = installed; if (now) now(); sink = 0; }
int unknown_when_the_library_sets_it(const unsigned char *key) { sink = *key; FORGET(); if (misused) notify(); return 0; }
