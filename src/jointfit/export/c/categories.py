"""C that finds a category's index by its name, in any letter case and with any spaces."""

from collections.abc import Callable, Iterable

from jointfit.features.tables.categories import SPACES, letter_forms

FINDER = """\
/* A byte of the caller's text, or of a name that `is_stored` with the model. */
static inline int jf_byte(const char *text, int is_stored) {
    return (unsigned char)(is_stored ? JOINTFIT_UINT8(*text) : *text);
}

/* The length of the stored `start`, if the text begins with it, and else -1. */
static inline int jf_prefix(const char *start, const char *text, int is_stored) {
    int k = 0;
    for (; jf_byte(start + k, 1); k++)
        if (jf_byte(start + k, 1) != jf_byte(text + k, is_stored)) return -1;
    return k;
}

/* Passes one letter, and returns a number that all its forms share. A space is 32, the end 0. */
static inline int jf_letter(const char **text, int is_stored) {
    static const struct { char bytes[LONGEST]; uint16_t number; } forms[] JOINTFIT_FLASH = {
FORMS
    };
    const int c = jf_byte(*text, is_stored);
    for (size_t k = 0; k < sizeof forms / sizeof *forms; k++) {
        const int length = jf_prefix(forms[k].bytes, *text, is_stored);
        if (length < 0) continue;
        *text += length;
        return JOINTFIT_UINT16(forms[k].number);
    }
    *text += c != 0;
    return c >= 65 && c <= 90 ? c + 32 : c;
}

/* Whether the two have the same words. A run of spaces counts once, and not at all at the ends. */
static inline int jf_is_alike(const char *text, const char *name, int is_stored) {
    for (int is_first = 1;; is_first = 0) {
        int c = jf_letter(&text, 0), d = jf_letter(&name, is_stored);
        const int gaps_differ = (c == 32) != (d == 32);
        while (c == 32) c = jf_letter(&text, 0);
        while (d == 32) d = jf_letter(&name, is_stored);
        if (c != d || c == 0) return c == d;
        if (gaps_differ && !is_first) return 0;
    }
}

static inline float jf_category(const char *text, const char *const *names, int count) {
    int found = -1, n_alike = 0;
    if (jf_is_alike(text, "", 0)) return NAN;
    for (int k = 0; k < count; k++) {
        const int length = jf_prefix(JOINTFIT_STRING(names[k]), text, 0);
        if (length >= 0 && !text[length]) return (float)k;
        if (jf_is_alike(text, JOINTFIT_STRING(names[k]), 1)) found = k, n_alike++;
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
    longest = 1 + max(len(form.encode()) for form in numbers)
    return FINDER.replace("LONGEST", str(longest)).replace(
        "FORMS", "\n".join(f"        {row}" for row in rows)
    )
