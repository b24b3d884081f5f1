"""The ways in which students write a right line in the wrong format."""

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product

Form = Callable[[str], list[str]]  # from a line to its cells
SEPARATORS = ["\t", ", ", ",", " : ", ": ", ":", ";", " - ", " -> ", " "]


def flat(value: object) -> Iterator[str]:
    if isinstance(value, tuple | list):
        yield from (cell for inner in value for cell in flat(inner))
    else:
        yield str(value)


def printed_tuple(line: str) -> list[str]:
    """Split a printed tuple, as saveAsTextFile writes one, into its cells.

    >>> printed_tuple("(('a', 'b'), Decimal('3.50'))")
    ['a', 'b', '3.50']
    """
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if line.startswith(("(", "[")) and len(line) < 10_000:
            return list(flat(ast.literal_eval(line.replace("Decimal(", "("))))
    return [line]


def backwards(form: Form, line: str) -> list[str]:
    return form(line)[::-1]


def wrong_forms() -> list[Form]:
    """Return every way to split a line. As a name may hold the separator, some split once."""
    splits = [partial(str.split, maxsplit=-1), partial(str.split, maxsplit=1)]
    splits.append(partial(str.rsplit, maxsplit=1))
    forms: list[Form] = [printed_tuple]
    forms += [partial(split, sep=separator) for separator, split in product(SEPARATORS, splits)]
    return forms + [partial(backwards, form) for form in forms]
