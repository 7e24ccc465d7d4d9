/* Exceptions, by the landing pads that the compiler made. */
#include "gadget.h"

void may_throw(size_t);

struct Base { uint8_t code; };
struct Derived : Base { explicit Derived(uint8_t code) : Base{code} {} };
struct Other { int code; };

struct Wiper {
    volatile uint8_t key;
    volatile bool done;
    ~Wiper() { if (!done) TRANSMIT(key) = 0; }
};

static __attribute__((noinline)) void raise_int(int value) { throw value; }
static __attribute__((noinline)) void raise_derived(uint8_t code) { throw Derived(code); }

//: leak pht
CHECKED int in_a_handler(size_t index) {
    try {
        may_throw(0);
    } catch (...) {
        return GADGET(index);
    }
    return 0;
}

static __attribute__((noinline)) void busy(size_t a) {
    size_t b = a * 3, c = a * 5, d = a * 7;
    __asm__ volatile("" : "+r"(b), "+r"(c), "+r"(d));
    may_throw(0);
    may_throw(a ^ b ^ c ^ d);
}

//: secure
CHECKED int registers_are_restored(size_t wide) {
    size_t index = wide & 15;
    __asm__ volatile("" : "+r"(index));
    try {
        busy(wide);
    } catch (...) {
        return TRANSMIT(table[index]);
    }
    return 0;
}

//: leak seq args=secret variant=seq
CHECKED int the_object_arrives(uint8_t key) {
    try {
        raise_int(key);
    } catch (int value) {
        return TRANSMIT(value);
    }
    return 0;
}

//: leak seq args=secret variant=seq
CHECKED int caught_as_its_base(uint8_t key) {
    try {
        raise_derived(key);
    } catch (const Other &) {
        return 1;
    } catch (const Base &caught) {
        return TRANSMIT(caught.code);
    }
    return 0;
}

//: secure args=secret variant=seq
CHECKED int another_type_is_not_caught(uint8_t key) {
    try {
        raise_derived(0);
    } catch (const Other &) {
        return TRANSMIT(key);
    } catch (int) {
        return TRANSMIT(key + 1);
    }
    return 0;
}

static __attribute__((noinline)) void passes_it_on(uint8_t key) {
    try {
        raise_int(key);
    } catch (...) {
        table[0] = 0;
        throw;
    }
}

//: leak seq args=secret variant=seq
CHECKED int thrown_again(uint8_t key) {
    try {
        passes_it_on(key);
    } catch (int value) {
        return TRANSMIT(value);
    }
    return 0;
}

static __attribute__((noinline)) void raise_if(int wanted) { if (wanted) throw 1; }

//: leak seq args=secret,public variant=seq
CHECKED void in_a_cleanup(uint8_t key, int wanted) {
    Wiper wiper{key, false};
    raise_if(wanted);
    wiper.done = true;
}

//: secure
CHECKED int leaves_the_function(int value) {
    if (value < 0)
        throw Other{value};
    return value * 2;
}
