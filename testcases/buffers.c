/* Leaks beside reads of a caller's buffer. Once hardened, no declared size may bring a leak back. */
typedef __SIZE_TYPE__ size_t;

size_t count = 16;
unsigned char table[16], lines[256 * 64];

#define TRANSMIT(value) (*(volatile unsigned char *)&lines[(value) * 64])

int trusted_or_checked(const unsigned char *bytes, size_t length, size_t index, const volatile int *trusted)
{
    return *trusted || index < length ? TRANSMIT(bytes[index]) : 0;
}

int summed(const unsigned char *bytes, size_t length)
{
    int sum = 0;

    for (size_t index = 0; index < length; index++)
        sum += TRANSMIT(bytes[index]);
    return sum;
}

int long_header(const unsigned char *bytes, size_t index, int is_long)
{
    int sum = is_long ? TRANSMIT(bytes[12]) : 0;

    return index < count ? sum + TRANSMIT(table[index]) : sum;
}

int clamped_beside(const unsigned char *bytes, size_t index, int is_long)
{
    int sum = is_long ? TRANSMIT(bytes[index & 31]) : 0;

    return index < count ? sum + TRANSMIT(table[index]) : sum;
}

struct message {
    unsigned char has_kind, body[30], kind;
};

int optional_member(const struct message *message, size_t index)
{
    int sum = message->has_kind ? TRANSMIT(message->kind) : 0;

    return index < count ? sum + TRANSMIT(table[index]) : sum;
}
