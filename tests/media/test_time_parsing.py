from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from plantweb.errors import InputError
from plantweb.media.images.timestamps import parse_capture_time
from plantweb.media.timeline.evidence import ImageEvidence
from plantweb.media.timeline.ordering import order_images
from plantweb.model.calibration import Calibration, format_duration, parse_duration
from plantweb.model.timeline import AmbiguousTimelineError, TimelineOptions

deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=100)

UNITS = {86400: ["d", "days"], 3600: ["h", "hr", "Hours"], 60: ["m", "min", "mins."], 1: ["s", "SEC"]}
FORMATS = ["%Y%m%d%H%M%S", "%Y%m%d_%H%M%S", "%Y-%m-%dT%H-%M-%S", "%Y:%m:%d %H:%M:%S", "%Y-%m-%d at %I.%M.%S %p"]
timestamps = st.datetimes(datetime(1990, 1, 1), datetime(2099, 1, 1)).map(
    lambda time: time.replace(microsecond=0, fold=0)
)


def make_text_strategy(*fragments):
    """Return a strategy that concatenates `fragments`, and so is nearly valid more often than arbitrary text."""
    return st.lists(st.sampled_from(fragments) | st.text(max_size=2), max_size=8).map("".join)


@deterministic
@given(st.dictionaries(st.sampled_from(list(UNITS)), st.integers(1, 9999), min_size=1), st.data())
def test_parse_duration_sums_parts(tenths, data):
    decimal_mark, space, separator = (
        data.draw(st.sampled_from(choices)) for choices in (".,", ["", " "], ["", " ", ", ", " and "])
    )
    parts = [
        f"{tenth_count // 10}{decimal_mark}{tenth_count % 10}{space}{data.draw(st.sampled_from(UNITS[unit]))}"
        for unit, tenth_count in tenths.items()
    ]
    assert parse_duration(separator.join(parts)) == pytest.approx(
        sum(unit * tenth_count / 10 for unit, tenth_count in tenths.items())
    )


@deterministic
@given(make_text_strategy("1", "05", "9" * 400, "\u0663", ".", ",", " ", "h", "min", "s", "and", "-", "e9"))
@example("1" * 5_000)
def test_parse_duration_returns_usable_value_or_raises_input_error(text):
    try:
        seconds = parse_duration(text)
    except InputError:
        return
    assert Calibration(interval_s=seconds).compute_interval_s(2) > 0


@deterministic
@given(st.floats(-9, 8.99))
def test_format_duration_round_trips(power):
    assert parse_duration(format_duration(10**power)) == pytest.approx(10**power, rel=0.011)


@deterministic
@given(
    timestamps, st.sampled_from(FORMATS), st.sampled_from(["", "IMG_", "tray 7 "]), st.sampled_from(["", "_2", " b"])
)
def test_parse_capture_time_round_trips_file_name(timestamp, time_format, prefix, suffix):
    assert parse_capture_time(prefix + timestamp.strftime(time_format) + suffix) == timestamp


@deterministic
@given(st.lists(timestamps, min_size=2, max_size=6, unique=True), st.sampled_from(FORMATS[2:]))
def test_order_images_uses_times_in_names(times, time_format):
    names = [f"{time:{time_format}}" for time in times]
    ordering = order_images([ImageEvidence(name, name.lower()) for name in names], TimelineOptions())
    assert [times[index] for index in ordering.indices] == sorted(times)
    assert list(ordering.get_relative_times_s()) == [(time - min(times)).total_seconds() for time in sorted(times)]


@deterministic
@given(
    st.lists(
        st.tuples(
            make_text_strategy(
                "2024",
                "20240101",
                "02-30",
                "12",
                "2359",
                "_",
                "-",
                ".",
                "/",
                "h",
                " PM",
                "\u00b2",
                "\u0663",
                "9" * 5000,
            ),
            *[st.none() | timestamps | timestamps.map(lambda time: (time + timedelta(hours=1)).replace(tzinfo=UTC))]
            * 2,
            st.booleans(),
        ),
        min_size=1,
        max_size=5,
    )
)
@example(
    [
        ("a", datetime(1990, 1, 1), None, False),
        ("b", datetime(2099, 1, 1), None, False),
        *[("c", None, None, True)] * 99,
    ]
)
def test_order_images_returns_permutation_for_any_input(images):
    evidence = [ImageEvidence(name, name.lower(), *times, not unreadable) for name, *times, unreadable in images]
    try:
        ordering = order_images(evidence, TimelineOptions(("every-frame",)))
    except AmbiguousTimelineError as error:
        assert len(error.alternatives) > 1
        return
    assert sorted(ordering.indices) == list(range(len(images)))
    times_s = ordering.get_relative_times_s()
    assert times_s is None or (times_s[0] == 0 and (np.diff(times_s) > 0).all())
