"""Decide the order and times of one series from its names, counters and EXIF times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plantweb.media.timeline import clock
from plantweb.media.timeline.counters import (
    compute_capture_steps,
    compute_counter_increments,
    sort_by_counter_field,
    sort_names,
)
from plantweb.media.timeline.evidence import ImageEvidence, convert_to_seconds, format_names
from plantweb.media.timeline.name_dates import DAY_S, NameReading, find_date_readings, has_explicit_date
from plantweb.media.timeline.name_times import read_name_times
from plantweb.model.calibration import format_duration
from plantweb.model.findings import Finding
from plantweb.model.timeline import AmbiguousTimelineError, Assumption, TimelineAlternative, TimelineOptions

_MAX_BREAK_FRACTION = 0.1  # of the steps: where the times go back more often, the names are no evidence of the order
_MAX_BREAK_INCREMENT = 3  # times the median: where a counter jumps further, it was reset and the clock was not
_MIN_RESET_RATIO = 20  # times the usual step, so that a yearly series is no clock reset
_MAX_UNDATED_FRACTION = 0.25
_MAX_EXPORT_SPAN_RATIO = 0.05  # EXIF times within this fraction of the names' span are those of an export


@dataclass(frozen=True)
class Ordering:
    """The indices of the images in capture order. The arrays have one item per index."""

    indices: list[int]
    times_s: np.ndarray | None = None
    findings: tuple[Finding, ...] = ()
    capture_steps: np.ndarray | None = None

    def add_finding(self, message: str, is_warning: bool = False) -> Ordering:
        """Return a copy with one more finding."""
        finding = Finding("timeline", message, "warning" if is_warning else "info")
        return replace(self, findings=(*self.findings, finding))

    def get_relative_times_s(self) -> tuple[float, ...] | None:
        """Return the times from the first image."""
        return None if self.times_s is None else tuple((self.times_s - self.times_s[0]).round(6).tolist())


def order_images(images: Sequence[ImageEvidence], options: TimelineOptions) -> Ordering:
    """Return the one ordering that explains the evidence, or raise AmbiguousTimelineError."""
    return _Series(images, options).resolve()


class _Series:
    def __init__(self, images: Sequence[ImageEvidence], options: TimelineOptions) -> None:
        self._images, self._options = images, options
        self._name_order = sort_names([image.stem for image in images])
        self._readings = read_name_times([image.stem for image in images], options.assumptions)

    def resolve(self) -> Ordering:
        """Use EXIF capture times, else the names, else modification times, which editors overwrite."""
        capture_times = [image.captured_at for image in self._images]
        by_exif = self._order_by_exif(*convert_to_seconds(capture_times))
        if by_exif and by_exif.times_s is not None:
            return self._add_capture_steps(by_exif)
        by_names = self._order_by_name_times() if self._readings else None
        if by_names and by_names.times_s is not None:
            return by_names
        if not any(capture_times):
            modified_s, is_wall_clock = convert_to_seconds([image.modified_at for image in self._images])
            if (by_modification := self._order_by_exif(modified_s, is_wall_clock)) and (
                by_modification.times_s is not None
            ):
                return self._add_capture_steps(by_modification)
        ordering = by_exif or by_names or self._order_without_undated() or self._order_by_name()
        return self._add_capture_steps(ordering)

    def _order_by_name(self) -> Ordering:
        """Return the natural order, unless the names have dates in several formats, which it would shuffle."""
        ordering, stems = Ordering(self._name_order), [image.stem for image in self._images]
        is_settled = self._options.table or "name-order" in self._options.assumptions
        are_all_dated = all(has_explicit_date(stem) and find_date_readings([stem]) for stem in stems)
        if is_settled or not are_all_dated or find_date_readings(stems):
            return ordering
        raise _create_ambiguity_error(
            f"The dates in the names {format_names(self._get_names(self._name_order))} have no common format",
            [self._build_alternative("name-order", "the order of the file names", ordering)],
        )

    def _get_names(self, indices: Sequence[int]) -> list[str]:
        return [self._images[index].name for index in indices]

    def _get_increments(self, indices: Sequence[int]) -> np.ndarray | None:
        """Return the counter's increments, unless the number in the names is a time."""
        return None if self._readings else compute_counter_increments([self._images[index].stem for index in indices])

    def _sort_by_time(self, times_s: np.ndarray, is_wall_clock: bool) -> Ordering:
        """Order by `times_s`, which has one item per image, and undo daylight saving."""
        indices = sorted(self._name_order, key=times_s.__getitem__)
        ordered_s = times_s[indices]
        if is_wall_clock and (unfolded_s := clock.unfold_repeated_hour(ordered_s)) is not None:
            first_shifted = indices[int(np.where(unfolded_s > ordered_s, unfolded_s, np.inf).argmin())]
            ordering = Ordering([indices[rank] for rank in unfolded_s.argsort()], np.sort(unfolded_s))
            return self._report_clock_changes(ordering, [ordering.indices.index(first_shifted)])
        if not (np.diff(ordered_s) > 0).all():
            return Ordering(indices)
        return self._correct_clock(indices, times_s, is_wall_clock)

    def _sort_by_name_time(self, times_s: np.ndarray, is_wall_clock: bool) -> Ordering:
        """Like `_sort_by_time`, but a counter before the date in the names may resolve a repeated hour."""
        if _has_clock_reset(times_s) and len(self._readings) == 1 and not self._options.table:
            return self._resolve_reset_in_names(times_s)
        in_name_order = self._correct_clock(self._name_order, times_s, is_wall_clock)
        if _is_increasing(in_name_order) and (np.diff(times_s[self._name_order]) <= 0).any():
            return in_name_order
        return self._sort_by_time(times_s, is_wall_clock)

    def _resolve_reset_in_names(self, times_s: np.ndarray) -> Ordering:
        """Order names whose dates jump by a year or so. Only a counter shows which side of the jump is first."""
        by_time = self._sort_by_time(times_s, is_wall_clock=False)
        if "exif-order" in self._options.assumptions:
            return by_time
        if (order := sort_by_counter_field([image.stem for image in self._images])) and order != by_time.indices:
            return self._resolve_conflict_with_counter(Ordering(order, times_s[order]), by_time)
        if "name-order" in self._options.assumptions:
            return by_time
        steps_s = np.diff(np.sort(times_s))
        previous_name, name = self._get_names(by_time.indices[steps_s.argmax() :][:2])
        raise _create_ambiguity_error(
            f"The date jumps by {format_duration(steps_s.max())} from {previous_name} to {name}, like a clock reset",
            [self._build_alternative("name-order", "the dates in the names as they are", by_time)],
        )

    def _correct_clock(self, indices: list[int], times_s: np.ndarray, is_wall_clock: bool) -> Ordering:
        """Return `indices` with their times, corrected for daylight saving but not necessarily increasing."""
        if not is_wall_clock:
            return Ordering(indices, times_s[indices])
        corrected_s, ranks = clock.correct_daylight_saving(times_s[indices], self._get_positive_increments(indices))
        return self._report_clock_changes(Ordering(indices, corrected_s), ranks)

    def _get_positive_increments(self, indices: Sequence[int]) -> np.ndarray:
        increments = self._get_increments(indices)
        return increments if increments is not None and (increments > 0).all() else np.ones(len(indices) - 1)

    def _report_clock_changes(self, ordering: Ordering, ranks: Sequence[int]) -> Ordering:
        for name in self._get_names([ordering.indices[rank] for rank in ranks]):
            ordering = ordering.add_finding(
                f"The clock changed by one hour before {name}, as for daylight saving. The times are corrected for it."
            )
        return ordering

    def _order_by_name_times(self) -> Ordering:
        orderings = [self._sort_by_name_time(reading.times_s, reading.is_wall_clock) for reading in self._readings]
        first = orderings[0]
        if len(orderings) == 1:
            subject = "order is" if first.times_s is None else "order and times are"
            return first.add_finding(f"The {subject} read from the file names, as {self._readings[0].description}.")
        alternatives = [
            self._build_alternative(reading.assumption or "name-order", reading.description, ordering)
            for reading, ordering in zip(self._readings, orderings, strict=True)
        ]
        examples = format_names(self._get_names(first.indices[:3]))
        problem = f"The names {examples} could be {' or '.join(item.description for item in alternatives)}"
        if all(ordering.indices == first.indices for ordering in orderings):
            if self._options.has_interval:
                return Ordering(first.indices)
            message = f"{problem}, so they give the order but no times. Give the interval, or the times."
            return Ordering(first.indices).add_finding(message, is_warning=True)
        if "name-order" in self._options.assumptions:
            return next(
                (
                    ordering
                    for reading, ordering in zip(self._readings, orderings, strict=True)
                    if not reading.assumption
                ),
                Ordering(self._name_order),
            )
        raise _create_ambiguity_error(problem, alternatives)

    def _order_without_undated(self) -> Ordering | None:
        """Leave out the few images without a date, such as ruler.jpg, among dated names."""
        is_dated = [has_explicit_date(image.stem) for image in self._images]
        dated = [index for index in self._name_order if is_dated[index]]
        undated = [index for index in self._name_order if not is_dated[index]]
        if not 0 < len(undated) <= _MAX_UNDATED_FRACTION * len(is_dated) or "every-frame" in self._options.assumptions:
            return None
        series = _Series([self._images[index] for index in dated], self._options)
        if not series._readings:
            return None
        ordering = series.resolve()
        return replace(ordering, indices=[dated[index] for index in ordering.indices]).add_finding(
            f"Left out, because only their names have no date: {', '.join(self._get_names(undated))}.", is_warning=True
        )

    def _order_by_exif(self, times_s: np.ndarray, is_wall_clock: bool) -> Ordering | None:
        """Return the ordering by one EXIF field, checked against the names, or None if images lack that field."""
        name_orders = [sorted(self._name_order, key=reading.times_s.__getitem__) for reading in self._readings]
        filled_s = self._fill_missing_times(times_s, (name_orders or [self._name_order])[0])
        if filled_s is None or (len(filled_s) > 1 and not np.ptp(filled_s)):
            return None
        if "exif-order" in self._options.assumptions:
            return self._sort_by_time(filled_s, is_wall_clock=False)
        # Names that repeat the EXIF times are no independent evidence.
        if any(np.ptp(reading.times_s - filled_s) < 60 for reading in self._readings):
            return self._sort_by_name_time(filled_s, is_wall_clock)
        candidates = [
            self._correct_clock(order, filled_s, is_wall_clock) for order in name_orders or [self._name_order]
        ]
        by_time = self._sort_by_time(filled_s, is_wall_clock)
        for candidate in filter(_is_increasing, candidates):
            if np.diff(filled_s[candidate.indices]).max(initial=0) < clock.MIN_RESET_S:
                return None if self._is_export_time(filled_s) else candidate
        if self._readings:
            return self._resolve_conflict_with_name_times(filled_s, by_time)
        return self._resolve_conflict_with_counter(candidates[0], by_time)

    def _is_export_time(self, times_s: np.ndarray) -> bool:
        name_span_s = min((np.ptp(reading.times_s) for reading in self._readings), default=0)
        return bool(name_span_s >= 2 * DAY_S and np.ptp(times_s) < _MAX_EXPORT_SPAN_RATIO * name_span_s)

    def _fill_missing_times(self, times_s: np.ndarray, order: list[int]) -> np.ndarray | None:
        """Interpolate the times of unreadable images, and of a few others within a steady series."""
        ordered_s = times_s[order]
        known, missing = np.flatnonzero(~np.isnan(ordered_s)), np.flatnonzero(np.isnan(ordered_s))
        if not len(missing):
            return times_s
        if len(known) < 2:
            return None
        positions = np.cumsum([0, *self._get_positive_increments(order)])
        segments = np.clip(np.searchsorted(known, missing), 1, len(known) - 1) - 1
        steps_s, increments = np.diff(ordered_s[known]), np.diff(positions[known])
        slopes_s = (steps_s / increments)[segments]
        if any(self._images[order[rank]].is_readable for rank in missing):
            cadence = clock.estimate_cadence(steps_s, increments)
            if (
                cadence is None
                or self._get_increments(order) is None
                or len(missing) > _MAX_UNDATED_FRACTION * len(order)
                or (abs(slopes_s - cadence.interval_s) > cadence.tolerance_s).any()
            ):
                return None
        filled_s, anchors = times_s.copy(), known[segments]
        filled_s[np.take(order, missing)] = ordered_s[anchors] + slopes_s * (positions[missing] - positions[anchors])
        return filled_s

    def _resolve_conflict_with_name_times(self, times_s: np.ndarray, by_time: Ordering) -> Ordering | None:
        """Return `by_time`, or None to use the names."""
        is_reset = np.diff(np.sort(times_s)).max() >= clock.MIN_RESET_S
        if is_reset or self._is_export_time(times_s) or "name-order" in self._options.assumptions:
            return None
        if by_time.times_s is None or any(_is_sorted(reading, by_time.indices) for reading in self._readings):
            return by_time
        by_names = self._sort_by_time(self._readings[0].times_s, self._readings[0].is_wall_clock)
        pairs = zip(by_names.indices, by_time.indices, strict=True)
        conflicts = self._get_names([index for index, other in pairs if index != other])
        raise self._create_conflict_error(
            f"The times in the names of {format_names(conflicts)} contradict their EXIF times", by_names, by_time
        )

    def _resolve_conflict_with_counter(self, by_names: Ordering, by_time: Ordering) -> Ordering:
        """Decide between the names' order, in which the clock jumps, and the order by time."""
        assert by_names.times_s is not None
        indices, steps_s = by_names.indices, np.diff(by_names.times_s)
        is_sparse = len(steps_s) > 1 and steps_s.max() < _MIN_RESET_RATIO * steps_s.min()
        is_reset = (abs(steps_s) >= clock.MIN_RESET_S) & (not is_sparse)
        jump_mask = is_reset | (steps_s < 0)
        is_name_order_assumed = "name-order" in self._options.assumptions
        if not jump_mask.any():
            return by_time
        if not is_name_order_assumed and not is_reset.any() and not self._is_counter_continuous(indices, jump_mask):
            return by_time.add_finding("The images are ordered by their EXIF times, which differ from the name order.")
        bridged_s, is_confirmed = clock.bridge_clock_jumps(
            by_names.times_s, self._get_positive_increments(indices), jump_mask
        )
        by_names = replace(by_names, times_s=bridged_s)
        if not _is_increasing(by_names):
            by_names = replace(by_names, times_s=None)
        rank = int(jump_mask.argmax())
        previous_name, name = self._get_names(indices[rank : rank + 2])
        direction = "back" if steps_s[rank] < 0 else "forward"
        problem = f"The clock jumps {direction} by {format_duration(abs(steps_s[rank]))} from {previous_name} to {name}"
        is_order_certain = (is_reset == jump_mask).all()
        if is_order_certain and is_confirmed:
            return by_names.add_finding(f"{problem}. Only its date changed, so the times continue across the jump.")
        if is_order_certain and self._options.has_interval:
            return Ordering(indices).add_finding(f"{problem}, so the images are ordered by name.")
        if not is_name_order_assumed:
            raise self._create_conflict_error(problem, by_names, by_time)
        outcome = "without times" if by_names.times_s is None else "and the jump counts as one usual interval"
        return by_names.add_finding(f"{problem}. The images are ordered by name, {outcome}.")

    def _is_counter_continuous(self, indices: list[int], jump_mask: np.ndarray) -> bool:
        increments = self._get_increments(indices)
        return bool(
            increments is not None
            and len(increments) >= 3
            and jump_mask.sum() <= max(1, _MAX_BREAK_FRACTION * len(increments))
            and (increments[jump_mask] > 0).all()
            and (increments[jump_mask] <= _MAX_BREAK_INCREMENT * np.median(increments)).all()
        )

    def _add_capture_steps(self, ordering: Ordering) -> Ordering:
        """Count the images that a steady counter skips, unless the times show that no capture is missing."""
        steps = compute_capture_steps(self._get_increments(ordering.indices))
        if steps is None or "every-frame" in self._options.assumptions:
            return ordering
        gap_mask = np.diff(steps) > 1
        if ordering.times_s is not None:
            intervals_s = np.diff(ordering.times_s) / np.diff(steps)
            if (abs(intervals_s[gap_mask] / np.median(intervals_s) - 1) > 0.2).any():
                return ordering
            return replace(ordering, capture_steps=steps)
        names = self._get_names([ordering.indices[rank] for rank in np.flatnonzero(gap_mask)])
        return replace(ordering, capture_steps=steps).add_finding(
            f"The counter skips after {format_names(names)}. An interval or duration counts the missing images too."
        )

    def _build_alternative(self, assumption: Assumption, description: str, ordering: Ordering) -> TimelineAlternative:
        names = tuple(self._get_names(ordering.indices))
        return TimelineAlternative(assumption, description, names, ordering.get_relative_times_s())

    def _create_conflict_error(self, problem: str, by_names: Ordering, by_time: Ordering) -> AmbiguousTimelineError:
        return _create_ambiguity_error(
            problem,
            [
                self._build_alternative("name-order", "the order of the file names", by_names),
                self._build_alternative("exif-order", "the EXIF times as they are", by_time),
            ],
        )


def _has_clock_reset(times_s: np.ndarray) -> bool:
    """Return whether a series with a regular interval has a step of a year or so. Irregular times show no reset."""
    steps_s = np.sort(np.diff(np.unique(times_s)))
    if len(steps_s) < 4:
        return False
    median_step_s = np.median(steps_s)
    is_regular = (abs(steps_s / median_step_s - 1) <= 0.2).mean() > 0.5
    return bool(is_regular and steps_s[-1] >= max(clock.MIN_RESET_S, _MIN_RESET_RATIO * median_step_s))


def _is_increasing(ordering: Ordering) -> bool:
    return ordering.times_s is not None and bool((np.diff(ordering.times_s) > 0).all())


def _is_sorted(reading: NameReading, indices: list[int]) -> bool:
    return bool((np.diff(reading.times_s[indices]) >= 0).all())


def _create_ambiguity_error(problem: str, alternatives: Sequence[TimelineAlternative]) -> AmbiguousTimelineError:
    choices = " or ".join(dict.fromkeys(f"--assume {alternative.assumption}" for alternative in alternatives))
    return AmbiguousTimelineError(f"{problem}: pass {choices}, or list the times with --timeline.", alternatives)
