/* The letter that a code point spells, alone (before = 0) or added to a letter. -1 is unknown. */
JOINTFIT_CALLED int jf_${name}_letter(int before, int32_t c) {
    const uint32_t code = (uint32_t)(c >= 65 && c <= 90 ? c + 32 : c);
    unsigned at = jf_search($codes, 0, $codes_length, $codes_bits, code);
    if (!before && at != $codes_length && jf_entry($codes, at, $codes_bits) == code)
        return (int)at + 1;
    at = jf_search($other_codes, 0, $other_codes_length, $other_codes_bits, code);
    for (; at != $other_codes_length && jf_entry($other_codes, at, $other_codes_bits) == code; at++)
        if ((int)jf_entry($added_to, at, $added_to_bits) == before)
            return (int)jf_entry($spelt, at, $spelt_bits);
    return -1;
}

/* The terms are a trie, whose nodes are numbered level by level. So a node's children are a range. */
typedef struct { unsigned first, end; } jf_${name}_range;

/* The children of each match that may go on. The first is the root. */
typedef struct {
    jf_${name}_range open[$most_matches];
    unsigned size;
    int32_t found;
    uint8_t *flags;
} jf_${name}_matches;

/* Flags the term that ends in a node, if one does, and keeps the match open if it can go on. */
JOINTFIT_CALLED void jf_${name}_visit(jf_${name}_matches *matches, unsigned node) {
    const unsigned block = node / $block, rest = node % $block;
    /* One table has, for each node in turn, a 1 for each of its children and then a 0. */
    unsigned at = (unsigned)jf_entry($first_children, block, $first_children_bits) - 1 + node - rest;
    const unsigned first = (at = jf_after_zeros($families, at, rest)) + 1 - node;
    const unsigned end = jf_after_zeros($families, at, 1) - node;
    if (first < end) matches->open[matches->size].first = first, matches->open[matches->size++].end = end;
    if (!(JOINTFIT_UINT8($is_term[node >> 3]) >> (node & 7) & 1)) return;
    at = (unsigned)jf_entry($first_columns, block, $first_columns_bits);
    at += jf_ones($is_term + block * ($block / 8), (int)rest);
    matches->found += !(matches->flags[at >> 3] >> (at & 7) & 1);
    matches->flags[at >> 3] |= (uint8_t)(1 << (at & 7));
}

/* Adds a letter to each open match. */
JOINTFIT_CALLED void jf_${name}_step(jf_${name}_matches *matches, int letter) {
    const unsigned size = letter < 0 ? 0 : matches->size;
    unsigned first = matches->open[0].first, end = matches->open[0].end;
    matches->size = 1;
    for (unsigned k = 1; k <= size; k++) {
        const unsigned node = jf_search($labels, first, end, $labels_bits, (uint32_t)letter);
        const int is_there = node < end && (int)jf_entry($labels, node, $labels_bits) == letter;
        /* The visit may write over the next match. */
        if (k < size) first = matches->open[k].first, end = matches->open[k].end;
        if (is_there) jf_${name}_visit(matches, node);
    }
}

/* Sets the bit of each term of a text. Returns how many they are, or -1 for malformed UTF-8.
   The text is read as its words in lower case, with a space (letter 0) around each. */
JOINTFIT_CALLED int32_t jf_${name}_scan(const char *text, uint8_t *flags) {
    const uint8_t none = 0, *next = text ? (const uint8_t *)text : &none;
    jf_${name}_matches matches;
    int previous = jf_kind_space, letter = 0; /* which waits for its accents */
    matches.size = 0, matches.found = 0, matches.flags = flags;
    jf_${name}_visit(&matches, 0);
    jf_${name}_step(&matches, 0);
    for (;;) {
        const int32_t c = jf_decode(&next);
        const int kind = jf_kind(c);
        if (c < 0) return -1;
        if (previous != jf_kind_space) {
            if (kind == jf_kind_accent) {
                letter = jf_${name}_letter(letter, c);
                continue;
            }
            jf_${name}_step(&matches, letter);
            if (kind != jf_kind_letter || previous == jf_kind_symbol) jf_${name}_step(&matches, 0);
        }
        if (c == 0) return matches.found;
        if (kind != jf_kind_space) letter = jf_${name}_letter(0, c);
        previous = kind;
    }
}
