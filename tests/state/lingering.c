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
