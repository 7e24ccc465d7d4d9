// Calls into libstdc++. Each name says what is expected, when `key` is secret.
#include <cstdint>
#include <iostream>
#include <list>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

uint8_t table[16] = {1, 2, 3}, key[32] = {4, 5, 6};
volatile size_t limit = 16;
alignas(64) volatile uint8_t probe[256 * 64];
#define TRANSMIT(value) ((void)probe[(uint8_t)(value) * 64])
#define GADGET(i) if ((size_t)(i) < limit) TRANSMIT(table[i])

extern "C" {
void leak_extracted() { int i = 0; std::cin >> i; GADGET(i); }
void leak_inserted() { std::cout << +key[0]; }
void leak_appended() { std::string s("abc"); s.append((char *)key, 32); TRANSMIT(s[20]); }
void secure_appended() { std::string s("abc"); s.append((char *)key, 32); TRANSMIT(s[1]); }
void leak_in_a_map() noexcept {
    std::map<int, uint8_t> m;
    m[2] = 0, m[1] = 0, m[3] = key[0];
    TRANSMIT((--m.end())->second);
}
void secure_in_a_map() noexcept {
    std::map<int, uint8_t> m;
    m[2] = 0, m[1] = 0, m[3] = key[0];
    TRANSMIT((++m.begin())->second);
}
void leak_in_a_list() { std::list<uint8_t> l{0, key[0]}; TRANSMIT(l.back()); }
void leak_if_new_fails(uint8_t **out) {
    try { *out = new uint8_t[64]; } catch (std::bad_alloc &) { TRANSMIT(key[0]); }
}
void leak_if_out_of_range(std::vector<int> &v) {
    try { v.at(9); } catch (std::out_of_range &) { TRANSMIT(key[0]); }
}
int secure_throw(int x) { if (x < 0) throw std::invalid_argument("x"); return x ^ key[0]; }
}
