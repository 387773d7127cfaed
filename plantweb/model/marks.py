"""Change a set-up's marked points, keeping the fields that are indexed by tip consistent."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from plantweb.model.recording import Setup
from plantweb.model.tracks import Point


def normalize_track_settings(setup: Setup) -> Setup:
    """Return `setup` with `keyframes` and `target_kinds` each empty if all are defaults, or else one per tip."""
    keyframes = tuple(map(setup.get_keyframes, range(len(setup.tips))))
    target_kinds = tuple(map(setup.get_target_kind, range(len(setup.tips))))
    return replace(
        setup,
        keyframes=keyframes if any(keyframes) else (),
        target_kinds=target_kinds if set(target_kinds) - {"auto"} else (),
    )


def edit_tips(setup: Setup, tips: Sequence[Point]) -> Setup:
    """Return `setup` with `tips`, each with the keyframes and target kind of the tip that it was. `bases` stay.

    An unchanged tip is identified by its position. If the count is unchanged, the others have been moved, and are
    matched in order; otherwise they are new.
    """
    unmatched_indices = list(range(len(setup.tips)))
    old_indices: list[int | None] = []
    for tip in tips:
        old_indices.append(index := next((index for index in unmatched_indices if setup.tips[index] == tip), None))
        if index is not None:
            unmatched_indices.remove(index)
    if len(tips) == len(setup.tips):
        old_indices = [unmatched_indices.pop(0) if index is None else index for index in old_indices]
    edited = replace(
        setup,
        tips=tuple(tips),
        keyframes=tuple(
            () if index is None else _select_distinct_frames(tip, setup.get_keyframes(index))
            for tip, index in zip(tips, old_indices, strict=True)
        ),
        target_kinds=tuple("auto" if index is None else setup.get_target_kind(index) for index in old_indices),
    )
    return normalize_track_settings(edited)


def map_points(setup: Setup, map_point: Callable[[Point], Point]) -> Setup:
    """Apply `map_point` to every marked point. Of a track's points that it maps to one frame, the first is kept."""
    tips = tuple(map(map_point, setup.tips))
    return replace(
        setup,
        tips=tips,
        bases=tuple(base and map_point(base) for base in setup.bases),
        sources=tuple(map(map_point, setup.sources)),
        keyframes=tuple(
            _select_distinct_frames(tip, map(map_point, keyframes))
            for tip, keyframes in zip(tips, setup.keyframes, strict=False)
        ),
        fixed_point=setup.fixed_point and map_point(setup.fixed_point),
    )


def _select_distinct_frames(tip: Point, keyframes: Iterable[Point]) -> tuple[Point, ...]:
    """Return the first of `keyframes` in each frame other than that of `tip`, sorted by frame."""
    points_by_frame: dict[int, Point] = {}
    for point in keyframes:
        points_by_frame.setdefault(point.frame, point)
    return tuple(points_by_frame[frame] for frame in sorted(points_by_frame) if frame != tip.frame)
