"""The range of numbers that readers accept, and the notation that writers use."""

import numpy as np

MAX_ABSOLUTE_VALUE = 1e12  # a larger number in an input file is a typing or export error


def format_significant_digits(value: float, digit_count: int) -> str:
    """Format `value` with at most `digit_count` significant digits, without an exponent or trailing zeros."""
    return np.format_float_positional(value, digit_count, fractional=False, trim="-")


def format_number(value: float, unit: str = "", digit_count: int = 3) -> str:
    """Format `value` for reading: to `digit_count` significant digits, or as an integer from 1,000. NaN gives ""."""
    if np.isnan(value):
        return ""
    digits = f"{value:,.0f}" if abs(value) >= 1000 else format_significant_digits(value, digit_count)
    separator = " " if unit and not unit.startswith("°") else ""
    return f"{digits.replace('-', '\N{MINUS SIGN}')}{separator}{unit}"
