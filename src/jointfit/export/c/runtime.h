/* Helpers of the generated code. A model's C has those that it uses, with its name for "jf".
   Blank lines separate them, and each comes after those that it calls. */

/* Entry `at` of an array with `bits` bits an entry, the lowest bits first. */
static inline uint32_t jf_bits(const uint8_t *array, int32_t at, int bits) {
    const uint32_t start = (uint32_t)at * (uint32_t)bits;
    const uint8_t *byte = array + (start >> 3);
    uint32_t value = (uint32_t)JOINTFIT_UINT8(*byte) >> (start & 7u);
    for (int have = 8 - (int)(start & 7u); have < bits; have += 8)
        value |= (uint32_t)JOINTFIT_UINT8(*++byte) << have;
    return value & (0xFFFFFFFFu >> (32 - bits));
}

/* A finite IEEE 754 number of 16 bits. */
static inline float jf_half(uint16_t half) {
    const uint32_t size = half & 0x7FFFu, bits = (size << 13) + 0x38000000u;
    float value = (float)size * 5.9604645e-8f;
    if (size >= 0x400u) memcpy(&value, &bits, sizeof value);
    return half >> 15 ? -value : value;
}

/* The bits of |x|. Tests on them are quick without an FPU, and survive -ffast-math. */
static inline uint32_t jf_magnitude(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits & 0x7FFFFFFFu;
}

static inline int jf_is_nan(float x) { return jf_magnitude(x) > 0x7F800000u; }

static inline int jf_is_inf(float x) { return jf_magnitude(x) == 0x7F800000u; }

static inline int jf_is_finite(float x) { return jf_magnitude(x) < 0x7F800000u; }

static inline float jf_max(float x, float other) { return x < other ? other : x; }

static inline float jf_min(float x, float other) { return x > other ? other : x; }

static inline float jf_square(float x) { return x * x; }

static inline float jf_sign(float x) { return (float)((x > 0.0f) - (x < 0.0f)); }

static inline float jf_log_count(float x) { return x > 1.0f ? 1.0f + logf(x) : x; }

/* Adds exp(x) to a sum that is held in units of exp(top). */
static inline void jf_add_exp(float *top, float *sum, float x) {
    if (x > *top) {
        *sum = *sum * expf(*top - x) + 1.0f;
        *top = x;
    } else if (x > *top - 20.0f) {
        *sum += expf(x - *top);
    }
}

/* Division that rounds down, and its remainder. */
static inline int64_t jf_whole(int64_t x, int32_t unit) { return x / unit - (x % unit < 0); }

static inline int32_t jf_rest(int64_t x, int32_t unit) {
    const int32_t rest = (int32_t)(x % unit);
    return rest < 0 ? rest + unit : rest;
}

/* Days since the day `origin`. */
static inline float jf_trend(int64_t seconds, float origin) {
    const float days = (float)jf_whole(seconds, 86400) - origin;
    return days + (float)jf_rest(seconds, 86400) / 86400.0f;
}

/* Years begin in March, so that leap days come last. 400 years have 146,097 days. */
static inline float jf_month(int64_t seconds) {
    const int32_t of_century = jf_rest(4 * jf_whole(seconds, 86400) + 2877875, 146097) / 4;
    const int32_t of_year = (4 * of_century + 3) % 1461 / 4;
    return (float)(((5 * of_year + 2) / 153 + 2) % 12 + 1);
}

static inline float jf_weekday(int64_t seconds) {
    return (float)jf_rest(jf_whole(seconds, 86400) + 3, 7);
}

static inline float jf_hour(int64_t seconds) { return (float)(jf_rest(seconds, 86400) / 3600); }

/* A digit, a Latin letter or an underscore. */
static inline int jf_is_ascii_letter(int32_t c) {
    return (c >= 48 && c <= 57) || ((c | 32) >= 97 && (c | 32) <= 122) || c == 95;
}

/* How many entries of a sorted array are at most `key`. */
static inline int32_t jf_rank(const uint8_t *array, int32_t size, int bits, uint32_t key) {
    int32_t low = 0;
    while (low < size) {
        const int32_t middle = low + ((size - low) >> 1);
        if (jf_bits(array, middle, bits) <= key) low = middle + 1;
        else size = middle;
    }
    return low;
}

static inline int32_t jf_replace(int32_t c, const uint8_t *from, const uint8_t *to, int32_t size,
                                 int bits) {
    const int32_t at = jf_rank(from, size, bits, (uint32_t)c) - 1;
    if (at < 0 || jf_bits(from, at, bits) != (uint32_t)c) return c;
    return (int32_t)jf_bits(to, at, bits);
}

/* Where the first hash is among the keys and the second, if there are any, among the checks. */
static inline int32_t jf_find(const uint8_t *keys, const uint8_t *checks, int32_t size, int bits,
                              const uint32_t *hashes) {
    const uint32_t key = hashes[0] & (0xFFFFFFFFu >> (32 - bits));
    int32_t at = jf_rank(keys, size, bits, key);
    while (at-- > 0 && jf_bits(keys, at, bits) == key)
        if (!checks || jf_bits(checks, at, 32) == hashes[1]) return at;
    return -1;
}

/* MurmurHash3 (x86, 32 bits) of a word's UTF-8, under the seeds 0 and 1, a byte at a time. */
typedef struct { uint32_t state[2], block, bytes; int32_t letters; } jf_word;

static inline jf_word jf_new_word(void) {
    jf_word word;
    memset(&word, 0, sizeof word);
    word.state[1] = 1;
    return word;
}

static inline uint32_t jf_scramble(uint32_t block) {
    block *= 0xCC9E2D51u;
    return (block << 15 | block >> 17) * 0x1B873593u;
}

static inline void jf_add_byte(jf_word *word, int32_t byte) {
    word->block |= (uint32_t)byte << 8 * (word->bytes & 3u);
    if (++word->bytes & 3u) return;
    for (int k = 0; k < 2; k++) {
        const uint32_t mixed = word->state[k] ^ jf_scramble(word->block);
        word->state[k] = (mixed << 13 | mixed >> 19) * 5u + 0xE6546B64u;
    }
    word->block = 0;
}

static inline void jf_add_letter(jf_word *word, int32_t c) {
    int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
    jf_add_byte(word, more ? (0xFF80 >> more & 0xFF) | c >> 6 * more : c);
    while (more-- > 0) jf_add_byte(word, 0x80 | (c >> 6 * more & 0x3F)); /* at most 3 turns */
    if (word->letters < 2) word->letters++;
}

static inline void jf_hash(const jf_word *word, uint32_t *hashes) {
    for (int k = 0; k < 2; k++) {
        uint32_t hash = word->state[k] ^ jf_scramble(word->block) ^ word->bytes;
        hash = (hash ^ hash >> 16) * 0x85EBCA6Bu;
        hash = (hash ^ hash >> 13) * 0xC2B2AE35u;
        hashes[k] = hash ^ hash >> 16;
    }
}

/* The counts of the first 32 terms after a given one, in order. */
typedef struct { int32_t after, size, term[32], count[32]; } jf_tally;

static inline void jf_count(jf_tally *tally, int32_t term) {
    int32_t at = tally->size;
    if (term <= tally->after) return;
    while (at > 0 && tally->term[at - 1] >= term) at--;
    if (at == 32) return;
    if (at == tally->size || tally->term[at] != term) {
        if (tally->size < 32) tally->size++;
        for (int32_t k = tally->size - 1; k > at; k--) {
            tally->term[k] = tally->term[k - 1];
            tally->count[k] = tally->count[k - 1];
        }
        tally->term[at] = term;
        tally->count[at] = 0;
    }
    tally->count[at]++;
}

/* Whether there may be more terms. If so, the tally is made ready for them. */
static inline int jf_turn_page(jf_tally *tally) {
    if (tally->size < 32) return 0;
    tally->after = tally->term[31];
    tally->size = 0;
    return 1;
}
