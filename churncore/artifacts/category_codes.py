"""The code of each value of a category, which the network and serving must agree on."""

from collections.abc import Sequence

from churncore.parsing.flags import NO, YES


def category_codes(values: Sequence[str]) -> dict[str, int]:
    """Map each value, in lower case, to its place. A flag also gets its other spellings."""
    codes: dict[str, int] = {}
    for code, value in enumerate(values):
        codes.setdefault(value.strip().lower(), code)
    if all(key in ("", *YES, *NO) for key in codes):
        for words in (YES, NO):
            for known in sorted(codes.keys() & words):
                codes = dict.fromkeys(words, codes[known]) | codes
    return codes
