// Variables of a Linux module that no ordinary store changes. Each function's argument is a secret.
static const volatile unsigned char probe[4096] = {1};
#define SHOW(name, mask) int name(unsigned long secret) { return probe[secret & (mask)]; }

unsigned long parameter;
static const struct { const char *name; void *value; } described
    __attribute__((section("__param"), used)) = {"parameter", &parameter};
SHOW(leak_module_parameter, parameter)

unsigned long settled __attribute__((section(".data..ro_after_init")));
int init_module(void) { settled = 255; return 0; }
SHOW(leak_read_only_after_init, settled)

unsigned long untouched;
SHOW(secure_untouched, untouched)
