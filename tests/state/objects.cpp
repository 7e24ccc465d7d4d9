// C++ objects that are made before `main`, or on first use. Each function's argument is a secret.
#include <cstddef>
#include <cstdlib>
static const volatile unsigned char probe[4096] = {1};

struct Cipher { virtual int run(size_t secret) const { return secret ^ 1; } };
struct Tabled : Cipher { int run(size_t secret) const override { return probe[secret & 4095]; } };
struct Plain : Cipher { int run(size_t secret) const override { return secret + 3; } };
static const Cipher cipher;
static const Tabled tabled;
static const Plain plain;
static const Cipher *active = &cipher, *careful = &cipher;

struct Limits {
    size_t mask;
    __attribute__((noinline)) Limits(size_t bits) : mask((size_t{1} << bits) - 1) {}
};
static Limits narrow(0), wide(8);

extern "C" {
void speed_up() { active = &tabled, careful = &plain; }
int leak_virtual_call(size_t secret) { return active->run(secret); }
int secure_virtual_call(size_t secret) { return careful->run(secret); }
int leak_constructed(size_t secret) { return probe[secret & wide.mask]; }
int secure_constructed(size_t secret) { return probe[secret & narrow.mask]; }
int leak_made_on_first_use(size_t secret) {
    static const size_t mask = getenv("WIDE") ? 255 : 0;
    return probe[secret & mask];
}
}
