"""Select the fonts of a raster chart, and transliterate the text that no installed font can draw."""

import unicodedata
from collections import Counter
from collections.abc import Collection
from functools import lru_cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
lazy from anyascii import anyascii

_DEFAULT_FAMILY = "DejaVu Sans"  # Matplotlib includes it
# These fonts draw a placeholder box for every character.
_PLACEHOLDER_FAMILY_PREFIX = "lastresort"


@lru_cache(64)
def select_font_families(characters: frozenset[str]) -> tuple[tuple[str, ...], frozenset[str]]:
    """Return font families in fallback order, and those of `characters` that none of them has a glyph for."""
    default_font = font_manager.get_font(font_manager.findfont(_DEFAULT_FAMILY))
    missing = {
        character
        for character in characters
        if unicodedata.category(character) not in ("Cc", "Cf") and not default_font.get_char_index(ord(character))
    }
    families = [_DEFAULT_FAMILY]
    glyphs_by_family = _find_glyphs_by_family(missing) if missing else {}
    while any(glyphs & missing for glyphs in glyphs_by_family.values()):
        families.append(max(glyphs_by_family, key=lambda name: (len(glyphs_by_family[name] & missing), "Sans" in name)))
        missing -= glyphs_by_family[families[-1]]
    return tuple(families), frozenset(missing)


def _find_glyphs_by_family(characters: Collection[str]) -> dict[str, set[str]]:
    """Return those of `characters` that the regular face of each installed font family has."""
    glyphs_by_family: dict[str, set[str]] = {}
    for entry in sorted(font_manager.fontManager.ttflist, key=lambda entry: (entry.name, entry.weight != 400)):
        is_placeholder = entry.name.replace(" ", "").lstrip(".").lower().startswith(_PLACEHOLDER_FAMILY_PREFIX)
        if entry.name in glyphs_by_family or entry.style != "normal" or is_placeholder:
            continue
        try:
            font = FT2Font(entry.fname, face_index=entry.index)
        except OSError, RuntimeError:  # Matplotlib's font cache can list a font that was removed since
            continue
        glyphs_by_family[entry.name] = {character for character in characters if font.get_char_index(ord(character))}
    return glyphs_by_family


def transliterate_labels(labels: Collection[str], missing: frozenset[str]) -> dict[str, str]:
    """Return a Latin replacement for each of `labels` that has a character in `missing`.

    Different labels remain different: where two transliterations are equal, the code points are appended.
    """
    replacements = {
        label: "".join(
            anyascii(character) or _format_code_point(character) if character in missing else character
            for character in label
        )
        for label in labels
    }
    counts = Counter(replacements.values())
    for label, replacement in replacements.items():
        if counts[replacement] > 1:
            replacements[label] += f" ({' '.join(map(_format_code_point, filter(missing.__contains__, label)))})"
    return {label: replacement for label, replacement in replacements.items() if not missing.isdisjoint(label)}


def _format_code_point(character: str) -> str:
    return f"U+{ord(character):04X}"
