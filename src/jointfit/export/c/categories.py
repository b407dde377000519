"""C that finds a category's index by its name, in any letter case and with any spaces."""

from collections.abc import Callable, Iterable

from jointfit.features.tables.categories import SPACES, letter_forms

FINDER = """\
/* Passes one letter, and returns a number that all its forms share. A space is 32, the end 0. */
static inline int jf_letter(const char **text) {
    static const struct { const char *bytes; int number; } forms[] = {
FORMS
    };
    const int c = (unsigned char)**text;
    for (size_t k = 0; k < sizeof forms / sizeof *forms; k++) {
        if (strncmp(*text, forms[k].bytes, strlen(forms[k].bytes))) continue;
        *text += strlen(forms[k].bytes);
        return forms[k].number;
    }
    *text += c != 0;
    return c >= 65 && c <= 90 ? c + 32 : c;
}

/* Whether the two have the same words. A run of spaces counts once, and not at all at the ends. */
static inline int jf_is_alike(const char *a, const char *b) {
    for (int is_first = 1;; is_first = 0) {
        int c = jf_letter(&a), d = jf_letter(&b);
        const int gaps_differ = (c == 32) != (d == 32);
        while (c == 32) c = jf_letter(&a);
        while (d == 32) d = jf_letter(&b);
        if (c != d || c == 0) return c == d;
        if (gaps_differ && !is_first) return 0;
    }
}

static inline float jf_category(const char *text, const char *const *names, int count) {
    int found = -1, n_alike = 0;
    if (jf_is_alike(text, "")) return NAN;
    for (int k = 0; k < count; k++) {
        if (!strcmp(text, names[k])) return (float)k;
        if (jf_is_alike(text, names[k])) found = k, n_alike++;
    }
    return n_alike == 1 ? (float)found : -1.0f;
}"""


def finder(names: Iterable[str], quoted: Callable[[str], str]) -> str:
    """Return `jf_category` and its helpers, which know the forms of the letters of the `names`."""
    numbers = dict.fromkeys(SPACES.replace(" ", ""), ord(" "))
    letters = {forms for name in names for forms in letter_forms(name) if not forms[-1].isascii()}
    for number, forms in enumerate(sorted(letters), 256):
        numbers |= dict.fromkeys(forms, number)
    # A letter with two accents begins like the same letter with one.
    rows = (f"{{{quoted(form)}, {numbers[form]}}}," for form in sorted(numbers, key=len)[::-1])
    return FINDER.replace("FORMS", "\n".join(f"        {row}" for row in rows))
