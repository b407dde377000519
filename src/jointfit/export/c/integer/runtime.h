/* Routines of integer models, as `jointfit.integer.functions` defines their results. A model's C has
   those that it uses. Blank lines separate them, and each comes after those that it calls.
   `>>` must keep the sign of a negative number, as it does with every known compiler. */

/* Without a multiplier, a product takes a few instructions for each bit of `small`. */
#if defined(__riscv) && !defined(__riscv_mul)
JOINTFIT_CALLED int32_t jf_times(int32_t value, uint32_t small) {
    uint32_t sum = 0;
    for (uint32_t term = (uint32_t)value; small; small >>= 1, term <<= 1)
        if (small & 1) sum += term;
    return (int32_t)sum;
}
#else
JOINTFIT_INLINE int32_t jf_times(int32_t value, uint32_t small) { return value * (int32_t)small; }
#endif

/* Nor does a Cortex-M0 or an AVR have a product of 64 bits. */
JOINTFIT_CALLED int64_t jf_long_times(int32_t value, uint32_t small) {
#if defined(__riscv) && !defined(__riscv_mul)
    uint64_t sum = 0;
    for (uint64_t term = (uint64_t)value; small; small >>= 1, term <<= 1)
        if (small & 1) sum += term;
    return (int64_t)sum;
#else
    return (int64_t)value * (int32_t)small;
#endif
}

JOINTFIT_INLINE uint32_t jf_square(int32_t value) {
#if defined(__riscv) && !defined(__riscv_mul)
    if (value < 0) value = -value;
#endif
    return (uint32_t)jf_times(value, (uint32_t)value);
}

JOINTFIT_INLINE int32_t jf_signed_times(int32_t value, int32_t small) {
#if defined(__riscv) && !defined(__riscv_mul)
    if (small < 0) value = -value, small = -small;
    return jf_times(value, (uint32_t)small);
#else
    return value * small;
#endif
}

/* Zeroes an array. `volatile` keeps a compiler from calling memset, which costs more flash. */
#define jf_clear(type, array, length) \
    for (unsigned j = 0; j < (length); j++) ((volatile type *)(array))[j] = 0

/* So many bytes, the lowest first, without their first `skipped` bits. */
JOINTFIT_INLINE uint32_t jf_peek(const uint8_t *byte, unsigned skipped, int n_bytes) {
    unsigned low = JOINTFIT_UINT8(byte[0]);
    uint32_t high = 0;
    if (n_bytes > 1) low |= (unsigned)JOINTFIT_UINT8(byte[1]) << 8;
    if (n_bytes > 2) high = (uint32_t)JOINTFIT_UINT8(byte[2]) << 16;
    if (n_bytes > 3) high |= (uint32_t)JOINTFIT_UINT8(byte[3]) << 24;
    return n_bytes > 2 ? (high | low) >> skipped : low >> skipped;
}

/* Entry `at` of an array with `bits` bits an entry, the lowest bits first. */
JOINTFIT_CALLED int32_t jf_bits(const uint8_t *array, unsigned at, unsigned bits) {
    const uint32_t start = (uint32_t)jf_times((int32_t)at, bits);
    const uint8_t *byte = array + (start >> 3);
    uint32_t value = JOINTFIT_UINT8(*byte) >> (start & 7);
    for (unsigned have = 8 - (unsigned)(start & 7); have < bits; have += 8)
        value |= (uint32_t)JOINTFIT_UINT8(*++byte) << have;
    return (int32_t)(value << (32 - bits) >> (32 - bits));
}

JOINTFIT_INLINE int32_t jf_clip(int32_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : value;
}

/* value * 2^exponent, rounded up, and saturated at 2^30 on either side. */
JOINTFIT_CALLED int32_t jf_scale(int32_t value, int exponent) {
    int32_t most;
    if (exponent < 0) return -(-value >> (exponent < -31 ? 31 : -exponent));
    if (exponent > 30) exponent = 30;
    most = (int32_t)1 << (30 - exponent);
    return (int32_t)((uint32_t)jf_clip(value, -most, most) << exponent);
}

/* 1024 times the binary logarithm at powers of two, and lines between them. */
JOINTFIT_CALLED int32_t jf_log2(int32_t value) {
    int whole = 0;
    for (int32_t rest = value; rest > 1; rest >>= 1) whole++;
    return (whole - 1) * 1024 + jf_scale(value, 10 - whole);
}

/* The same, with a parabola in each octave. It is right to 0.006. */
JOINTFIT_INLINE int32_t jf_fine_log2(int32_t value) {
    const int32_t coarse = jf_log2(value), part = coarse & 1023;
    return coarse + (jf_times(11 * (1024 - part), (uint32_t)part) >> 15);
}

/* 2^16 / count, rounded down. */
JOINTFIT_INLINE uint32_t jf_reciprocal(uint32_t count) {
    uint32_t rest = 1, quotient = 0;
    for (int k = 0; count && k <= 16; k++, rest <<= 1) {
        quotient <<= 1;
        if (rest >= count) rest -= count, quotient++;
    }
    return quotient;
}

/* 2^(bits - x / 256) to 0.4%, by a parabola in each octave. */
JOINTFIT_INLINE uint32_t jf_decay(uint32_t x, unsigned bits) {
    const uint32_t part = x & 255;
    if (x >> 8 > bits) return 0;
    return (uint32_t)(1048576 - jf_times(2752 - (int32_t)((part * 8 + part * 3) >> 2), part))
           >> (20 - bits + (x >> 8));
}

/* 4096 tanh(x / 4096), by lines between the entries of a table. */
JOINTFIT_CALLED int32_t jf_tanh(int32_t x) {
    static const uint16_t table[33] JOINTFIT_FLASH = {
        TANH_TABLE
    };
    const int32_t size = jf_clip(x < 0 ? -x : x, 0, 16383);
    const int32_t low = JOINTFIT_UINT16(table[size >> 9]);
    const int32_t rise = JOINTFIT_UINT16(table[(size >> 9) + 1]) - low;
    const int32_t value = low + (jf_times(rise, (uint32_t)size & 511) >> 9);
    return x < 0 ? -value : value;
}

/* Leaves the quotient in `value`, and returns the remainder. The library's division is far larger. */
JOINTFIT_CALLED uint32_t jf_divide(uint64_t *value, uint32_t divisor) {
    uint32_t high = (uint32_t)(*value >> 32), low = (uint32_t)*value, rest = 0;
    for (int k = 0; k < 64; k++) {
        rest = rest << 1 | high >> 31;
        high = high << 1 | low >> 31;
        low <<= 1;
        if (rest >= divisor) rest -= divisor, low++;
    }
    *value = (uint64_t)high << 32 | low;
    return rest;
}

/* Writes a date's days since 1970 times 2^14, its month, its weekday and its hour. */
JOINTFIT_CALLED void jf_calendar(int64_t seconds, int32_t *parts) {
    /* 400 years have 146,097 days, and whole weeks. So many of those make every date positive. */
    const int64_t origin = (int64_t)146097 << 29;
    uint64_t days = (uint64_t)seconds + (uint64_t)origin * 86400, part;
    const uint32_t rest = jf_divide(&days, 86400);
    const int64_t since = (int64_t)days - origin;
    uint32_t day;
    if (seconds == INT64_MIN) {
        parts[0] = parts[1] = parts[2] = parts[3] = INT32_MIN;
        return;
    }
    part = (rest << 14) + 86399, jf_divide(&part, 86400);
    if (since < -65536 || since >= 65536) parts[0] = since < 0 ? -1073741824 : 1073741824;
    else parts[0] = (int32_t)since * 16384 + (int32_t)part;
    /* Years begin in March, so that leap days come last. */
    part = 4 * days + 2877875, day = jf_divide(&part, 146097);
    part = day | 3, day = jf_divide(&part, 1461) >> 2;
    part = 4 * day + day + 2, jf_divide(&part, 153);
    parts[1] = (int32_t)part + (part < 10 ? 3 : -9);
    part = days + 3, parts[2] = (int32_t)jf_divide(&part, 7);
    part = rest, jf_divide(&part, 3600), parts[3] = (int32_t)part;
}

/* A float and its bits. Nothing is computed in floats unless a caller asks for them. */
typedef union { float real; uint32_t bits; } jf_number;

JOINTFIT_INLINE uint32_t jf_pattern(float x) {
    jf_number number;
    number.real = x;
    return number.bits;
}

/* The nearest float to value * 2^exponent, which is zero or a normal number. */
JOINTFIT_CALLED float jf_real(int32_t value, int exponent) {
    uint32_t size = value < 0 ? 0 - (uint32_t)value : (uint32_t)value;
    jf_number number;
    number.bits = 0;
    if (!value) return number.real;
    for (; !(size >> 31); size <<= 1) exponent--;
    number.bits = ((uint32_t)value >> 31 << 31) + ((uint32_t)(exponent + 157) << 23) + (size >> 8);
    if ((size & 255) + (size >> 8 & 1) > 128) number.bits++;
    return number.real;
}

/* e^x to six digits, without the maths library. */
JOINTFIT_CALLED float jf_exp(float x) {
    jf_number power;
    int32_t whole;
    if (x < -87.0f) return 0.0f;
    whole = (int32_t)((x < 88.0f ? x : 88.0f) * 1.44269504f + 127.5f);
    x -= (float)(whole - 127) * 0.69314718f;
    power.bits = (uint32_t)whole << 23;
    return power.real * (1.0f + x * (1.0f + x * (0.5f + x * (0.1666667f + x * (0.0418f + x * 0.00835f)))));
}
