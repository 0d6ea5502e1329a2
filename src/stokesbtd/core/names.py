"""The numbers in the names of frames."""

import re
from collections.abc import Sequence

_NUMBER = re.compile(r"(-*)(\d+(?:[.,]\d+)?)")


def numbers_in(names: Sequence[str]) -> list[list[float]]:
    """The first number of every name, then the second, and so on. A dash that all names have only separates."""
    columns = []
    for found in zip(*map(_NUMBER.findall, names), strict=False):
        separator = min(dashes for dashes, _ in found)
        columns.append(
            [float(digits.replace(",", ".")) * (1 if dashes == separator else -1) for dashes, digits in found]
        )
    return columns
