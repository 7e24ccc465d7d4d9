/* Callers for the functions of testcases/scan/library.c that call their caller's pointer. The attacker picks
   each index, and each callback does what makes its function leak until it is patched. */
#include "scan/library.c"

static size_t chosen;

APART static void give_chosen(size_t *place) { *place = chosen; }
APART static void transmit(uint8_t value) { total = lines[value * 64]; }

void call_ask(size_t index) { chosen = index, ask(give_chosen); }
void call_look_up(size_t index) { look_up(index, other_getter()); }
void call_with_a_callback(size_t index) { fed_argument_of_a_callback(index, transmit); }
