"""Merge spelling variants of genotype and treatment labels."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

# In allele notation, such as AA, Aa and aaBb, the case distinguishes genotypes.
_ALLELE_PATTERN = re.compile(r"(?:([a-z])\1)+")
# A hyphen that joins a letter to a letter or digit. Elsewhere it is a minus sign, or separates numbers, as in abi1-1.
_JOINING_HYPHEN_PATTERN = re.compile(r"(?<=[^\W\d_])[-_\u2010-\u2013](?=\w)|(?<=\d)[-_\u2010-\u2013](?=[^\W\d_])")


class LabelNormalizer:
    """Maps labels that differ only in whitespace, joining hyphens or case to their most frequent spelling.

    Case stays significant if it is all that tells two labels of one recording apart, as with PGM and pgm.
    """

    def __init__(self, labels: Sequence[str], recording_ids: Sequence[str]) -> None:
        variants_by_recording = defaultdict(set)
        for label, recording_id in set(zip(map(_collapse_whitespace, labels), recording_ids, strict=True)):
            variants_by_recording[recording_id, label.casefold()].add(label)
        self._case_variants_by_key = {
            _remove_separators(folded): sorted(variants)
            for (_, folded), variants in sorted(variants_by_recording.items())
            if len({_remove_separators(variant) for variant in variants}) > 1
        }
        self._variants_by_key: dict[str, list[str]] = {}
        for label, _ in sorted(Counter(labels).items(), key=lambda entry: (-entry[1], entry[0])):
            spellings = self._variants_by_key.setdefault(self._make_key(label), [])
            if (cleaned := _collapse_whitespace(label)) not in spellings:
                spellings.append(cleaned)

    def normalize(self, label: str) -> str:
        """Return the most frequent spelling of `label`, or `label` itself if it is unknown."""
        return self._variants_by_key.get(self._make_key(label), [label])[0]

    @property
    def merged_variants(self) -> list[list[str]]:
        """The spellings of each label that has several, most frequent first."""
        return [spellings for spellings in self._variants_by_key.values() if len(spellings) > 1]

    @property
    def distinct_case_variants(self) -> list[list[str]]:
        """The labels that stay distinct only because one recording has them all."""
        return [variants for key, variants in self._case_variants_by_key.items() if not _ALLELE_PATTERN.fullmatch(key)]

    def _make_key(self, label: str) -> str:
        key = _remove_separators(label)
        is_case_sensitive = key.casefold() in self._case_variants_by_key or _ALLELE_PATTERN.fullmatch(key.casefold())
        return key if is_case_sensitive else key.casefold()


def _collapse_whitespace(label: str) -> str:
    return " ".join(label.split())


def _remove_separators(label: str) -> str:
    return "".join(_JOINING_HYPHEN_PATTERN.sub("", unicodedata.normalize("NFKC", label)).split())
