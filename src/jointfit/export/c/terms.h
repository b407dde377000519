/* The letter that a code point spells, alone (before = 0) or added to a letter. -1 is unknown. */
static inline int32_t ${name}_letter(int32_t before, int32_t c) {
    const uint32_t code = (uint32_t)(c >= 65 && c <= 90 ? c + 32 : c);
    int32_t at = before ? 0 : jf_rank($codes, $codes_length, $codes_bits, code);
    if (at && jf_bits($codes, at - 1, $codes_bits) == code) return at;
    at = jf_rank($other_codes, $other_codes_length, $other_codes_bits, code);
    while (at-- > 0 && jf_bits($other_codes, at, $other_codes_bits) == code)
        if ((int32_t)jf_bits($added_to, at, $added_to_bits) == before)
            return (int32_t)jf_bits($spelt, at, $spelt_bits);
    return -1;
}

/* A trie's nodes are numbered level by level, so the children of one are a range. */
typedef struct { $index first, end; } ${name}_children;

/* One table has, for each node, a 1 for each of its children and then a 0. */
static inline ${name}_children ${name}_children_of($index node) {
    const $index block = node / $block;
    $index at = ($index)(jf_bits($first_children, (int32_t)block, $first_children_bits) - 1u + block * ${block}u);
    ${name}_children children;
    at = ($index)jf_after_zeros($families, at, (uint8_t)(node % $block));
    children.first = ($index)(at + 1u - node);
    children.end = ($index)(jf_after_zeros($families, at, 1) - node);
    return children;
}

/* Flags the term that ends in a node, if any does. Returns 1 if that is news. */
static inline int ${name}_flag($index node, uint8_t *flags) {
    const $index block = node / $block;
    $index column;
    if (!jf_bits($is_term, (int32_t)node, 1)) return 0;
    column = ($index)(jf_bits($first_columns, (int32_t)block, $first_columns_bits)
        + jf_ones($is_term + block * ($block / 8), (uint8_t)(node % $block)));
    if (flags[column >> 3] >> (column & 7u) & 1) return 0;
    flags[column >> 3] |= (uint8_t)(1u << (column & 7u));
    return 1;
}

/* The matches that may go on, the first of which is the root, and how many terms were found. */
typedef struct { ${name}_children open[$most_matches]; uint8_t size; int32_t found; } ${name}_matches;

static inline void ${name}_step(${name}_matches *matches, int32_t letter, uint8_t *flags) {
    ${name}_children next = matches->open[0];
    const uint8_t size = letter < 0 ? 0 : matches->size;
    matches->size = 1;
    for (uint8_t k = 1; k <= size; k++) {
        $index low = next.first, high = next.end;
        if (k < size) next = matches->open[k];
        while (low < high) {
            const $index node = ($index)((low + high) >> 1);
            const int32_t label = (int32_t)jf_bits($labels, (int32_t)node, $labels_bits);
            if (label < letter) low = ($index)(node + 1u);
            else if (label > letter) high = node;
            else {
                const ${name}_children children = ${name}_children_of(node);
                matches->found += ${name}_flag(node, flags);
                if (children.first < children.end) matches->open[matches->size++] = children;
                break;
            }
        }
    }
}

/* Sets the bit of each term of a text. Returns how many they are, or -1 for malformed UTF-8.
   The text is read as its words in lower case, with a space (letter 0) around each. */
static inline int32_t ${name}_scan(const char *text, uint8_t *flags) {
    const uint8_t none = 0, *next = text ? (const uint8_t *)text : &none;
    ${name}_matches matches = {{{0, 0}}, 1, 0};
    int previous = jf_kind_space;
    int32_t letter = 0; /* It waits for its accents. */
    matches.open[0] = ${name}_children_of(0);
    ${name}_step(&matches, 0, flags);
    for (;;) {
        const int32_t c = jf_decode(&next);
        int kind;
        if (c < 0) return -1;
        kind = jf_kind(c);
        if (previous != jf_kind_space) {
            if (kind == jf_kind_accent) {
                letter = ${name}_letter(letter, c);
                continue;
            }
            ${name}_step(&matches, letter, flags);
            if (kind == jf_kind_space || kind == jf_kind_symbol || previous == jf_kind_symbol)
                ${name}_step(&matches, 0, flags);
        }
        if (c == 0) return matches.found;
        if (kind != jf_kind_space) letter = ${name}_letter(0, c);
        previous = kind;
    }
}
