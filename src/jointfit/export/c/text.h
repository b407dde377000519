/* The next code point of UTF-8 text: 0 at its end, and -1 if it is malformed. */
JOINTFIT_CALLED int32_t jf_decode(const uint8_t **text) {
    int32_t c = *(*text)++, least;
    int more;
    if (c < 0x80) return c;
    if (c < 0xC2 || c > 0xF4) return -1;
    more = c < 0xE0 ? 1 : c < 0xF0 ? 2 : 3;
    least = more == 1 ? 0x80 : more == 2 ? 0x800 : 0x10000;
    for (c &= 0x3F >> more; more > 0; more--) { /* at most 3 turns */
        if ((**text & 0xC0) != 0x80) return -1;
        c = c << 6 | (*(*text)++ & 0x3F);
    }
    return c < least || c > 0x10FFFF || (c >= 0xD800 && c < 0xE000) ? -1 : c;
}

/* Entry `at` of a table with `bits` bits an entry, the lowest bits first. */
JOINTFIT_CALLED uint32_t jf_entry(const uint8_t *table, unsigned at, uint8_t bits) {
    const uint32_t start = (uint32_t)at * bits;
    const uint8_t *byte = table + (start >> 3);
    uint32_t value = (uint32_t)(JOINTFIT_UINT8(*byte) >> (start & 7));
    for (uint8_t have = (uint8_t)(8 - (start & 7)); have < bits; have = (uint8_t)(have + 8))
        value |= (uint32_t)JOINTFIT_UINT8(*++byte) << have;
    return value & (((uint32_t)1 << bits) - 1);
}

/* The first place from `low` to `high` in a sorted table whose entry is not below `key`. */
JOINTFIT_CALLED unsigned jf_search(const uint8_t *table, unsigned low, unsigned high, uint8_t bits,
                                   uint32_t key) {
    while (low < high) {
        const unsigned middle = low + ((high - low) >> 1);
        if (jf_entry(table, middle, bits) < key) low = middle + 1;
        else high = middle;
    }
    return low;
}

/* How many of the first `size` bits of a table are set. */
JOINTFIT_INLINE unsigned jf_ones(const uint8_t *table, int size) {
    unsigned count = 0;
    for (; size > 0; size -= 8) {
        unsigned byte = JOINTFIT_UINT8(*table++);
        if (size < 8) byte &= (1u << size) - 1;
        for (; byte; byte &= byte - 1) count++;
    }
    return count;
}

/* The place after the next `count` zeros in a table of bits, from the place `at` on. */
JOINTFIT_CALLED unsigned jf_after_zeros(const uint8_t *table, unsigned at, unsigned count) {
    for (; count; at = (at | 7) + 1) {
        /* Each set bit is a zero of the table. The lowest are cleared, until one is the last. */
        unsigned zeros = (255u ^ JOINTFIT_UINT8(table[at >> 3])) >> (at & 7);
        for (; zeros; zeros &= zeros - 1) {
            if (--count) continue;
            for (at++; !(zeros & 1); zeros >>= 1) at++;
            return at;
        }
    }
    return at;
}

/* The largest r with n r^2 <= 4^bits, found bit by bit from n r and n r^2. */
JOINTFIT_INLINE int32_t jf_inverse_root(uint32_t n, int bits) {
    const uint32_t limit = (uint32_t)1 << 2 * bits;
    uint32_t root = 0, once = 0, twice = 0;
    for (int k = bits; k >= 0; k--) {
        const uint32_t next = twice + (once << (k + 1)) + (n << 2 * k);
        if (n > limit >> 2 * k || next > limit) continue;
        root |= (uint32_t)1 << k, once += n << k, twice = next;
    }
    return (int32_t)root;
}
