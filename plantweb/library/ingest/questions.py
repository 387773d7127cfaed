"""The questions that an ambiguous input raises, and the user's answers."""

from dataclasses import dataclass

from plantweb.model.analysis import RecordingKind
from plantweb.model.timeline import (
    AmbiguousTimelineError,
    Assumption,
    SeriesGroup,
    SeveralSeriesError,
    TimelineAlternative,
)

QUESTION_ERRORS = (AmbiguousTimelineError, SeveralSeriesError)


@dataclass(frozen=True)
class ImportOptions:
    """A user's answers to the questions about one input."""

    assumptions: tuple[Assumption, ...] = ()
    separate_series: bool = False  # add one recording for each series that the input holds


DEFAULT_IMPORT_OPTIONS = ImportOptions()


@dataclass(frozen=True)
class ImportQuestion:
    """An open question about an input, which has either `alternatives` or `groups`."""

    kind: RecordingKind
    import_options: ImportOptions = DEFAULT_IMPORT_OPTIONS  # from the earlier questions
    alternatives: tuple[TimelineAlternative, ...] = ()
    groups: tuple[SeriesGroup, ...] = ()

    @classmethod
    def from_error(
        cls, error: AmbiguousTimelineError | SeveralSeriesError, kind: RecordingKind, import_options: ImportOptions
    ) -> ImportQuestion:
        """Return the question that `error` stands for."""
        if isinstance(error, SeveralSeriesError):
            return cls(kind, import_options, groups=error.groups)
        return cls(kind, import_options, alternatives=error.alternatives)
