"""Input size limits. Environment variables set them, so that all worker processes share them."""

import os
import re
from dataclasses import dataclass, fields
from typing import Literal

from plantweb.errors import InputError

LimitName = Literal[
    "file_bytes",
    "pixels",
    "video_pixels",
    "frames",
    "zip_entries",
    "zip_bytes",
    "tracks",
    "cells",
    "workbook_cells",
    "student_bytes",
    "class_bytes",
]

_AMOUNT_PATTERN = re.compile(r"(\d{1,18}(?:\.\d+)?) ?([kmgt]?)b?", re.IGNORECASE | re.ASCII)
_SI_PREFIX_FACTORS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_COUNT_UNITS = {
    "frames": "frames",
    "zip_entries": "files",
    "tracks": "tracks",
    "cells": "cells in a table",
    "workbook_cells": "cells in a workbook",
}


class LimitError(InputError):
    """Input that exceeds a limit. Unlike an unreadable scan, it is never skipped."""


@dataclass(frozen=True)
class Limits:
    """The largest accepted amounts, as documented in docs/limits.md. Field names determine the variable names."""

    file_bytes: int = 100 * 10**9  # 147 scans of 15300 x 4096, in 16-bit colour without compression, take 55 GB
    pixels: int = 300 * 10**6  # phones reach 200 megapixels, and an A4 scan at 1200 dpi has 140
    video_pixels: int = 40 * 10**6  # 8K; lower than for a photo, since a decoder holds some twenty frames at once
    frames: int = 200_000  # a photo every second for two days
    zip_entries: int = 500_000  # a Mac adds a second entry for each photo
    zip_bytes: int = 200 * 10**9  # unpacked
    tracks: int = 20_000  # a mature root system has a few thousand laterals
    cells: int = 100 * 10**6  # the tips of 3,000 roots in each of 1,500 scans, with all of plantweb's columns
    workbook_cells: int = 10 * 10**6  # they are far slower to read; ten shoots in 15,000 frames have under half
    student_bytes: int = 10 * 10**9  # 15,000 frames of 4K from a phone take up to 7 GB
    class_bytes: int = 500 * 10**9  # of all students together, since one can join under any number of names

    def check(self, name: LimitName, amount: float, subject: str, advice: str) -> None:
        """Raise `make_error`'s LimitError if `amount` exceeds the limit `name`."""
        if amount > getattr(self, name):
            raise self.make_error(name, subject, advice)

    def make_error(self, name: LimitName, subject: str, advice: str) -> LimitError:
        """Return the error "{subject} is past the limit of ...: {advice}, or raise PLANTWEB_MAX_..."."""
        limit_text = _format_limit(name, getattr(self, name))
        return LimitError(
            f"{subject} is past the limit of {limit_text}: {advice}, or raise {_get_variable_name(name)}."
        )


def get_limits() -> Limits:
    """Return the defaults, overridden by environment variables such as PLANTWEB_MAX_FILE_BYTES=2GB."""
    return Limits(
        **{
            field.name: _read_limit_variable(field.name)
            for field in fields(Limits)
            if os.getenv(_get_variable_name(field.name))
        }
    )


def format_bytes(byte_count: float) -> str:
    """Format `byte_count` with a decimal (SI) prefix, such as "1.5 GB"."""
    prefix = max(
        (prefix for prefix in _SI_PREFIX_FACTORS if byte_count >= _SI_PREFIX_FACTORS[prefix]),
        key=_SI_PREFIX_FACTORS.__getitem__,
        default="",
    )
    return f"{byte_count / _SI_PREFIX_FACTORS[prefix]:.4g} {prefix.upper() + 'B' if prefix else 'bytes'}"


def _get_variable_name(name: str) -> str:
    return f"PLANTWEB_MAX_{name.upper()}"


def _read_limit_variable(name: str) -> int:
    text = os.environ[_get_variable_name(name)]
    match = _AMOUNT_PATTERN.fullmatch(text.strip())
    if not match or (amount := round(float(match[1]) * _SI_PREFIX_FACTORS[match[2].lower()])) < 1:
        raise InputError(
            f"{_get_variable_name(name)} must be a positive number, such as 500000, 400M or 2GB, not {text!r}."
        )
    return amount


def _format_limit(name: str, amount: int) -> str:
    if name in _COUNT_UNITS:
        return f"{amount:,} {_COUNT_UNITS[name]}"
    return f"{amount / 10**6:g} megapixels" if name.endswith("pixels") else format_bytes(amount)
