from datetime import datetime, timedelta

import numpy as np
import pytest

from plantweb.media.timeline.evidence import ImageEvidence
from plantweb.media.timeline.ordering import order_images
from plantweb.model.timeline import AmbiguousTimelineError, TimelineOptions

HOUR = timedelta(hours=1)


def order_shuffled(stems, capture_times=None, assumptions=(), has_interval=False):
    """Order the images from a shuffled list, and return their indices in `stems`, their times and the ordering."""
    images = [
        ImageEvidence(stem, stem.lower(), time)
        for stem, time in zip(stems, capture_times or [None] * len(stems), strict=True)
    ]
    permutation = np.random.default_rng(0).permutation(len(images)).tolist()
    options = TimelineOptions(assumptions, has_interval=has_interval)
    ordering = order_images([images[index] for index in permutation], options)
    return [permutation[index] for index in ordering.indices], ordering.get_relative_times_s(), ordering


def assert_timeline(stems, expected_hours, capture_times=None, **options):
    indices, times_s, ordering = order_shuffled(stems, capture_times, **options)
    assert indices == list(range(len(stems))), stems
    assert times_s == (expected_hours and pytest.approx([3600 * hours for hours in expected_hours])), stems
    return ordering


def create_times(start, count=10, **interval):
    return [datetime.fromisoformat(start) + index * timedelta(**interval) for index in range(count)]


def create_counter_names(count=10):
    return [f"IMG_{index:04}" for index in range(1, count + 1)]


DATE_FORMATS = [
    *("%Y-%m-%d", "%Y%m%d", "%Y_%m_%d", "%Y/%m/%d", "%d-%m-%Y", "%d.%m.%Y", "%m-%d-%Y", "%d%m%Y", "%m%d%Y"),
    *("%d %b %Y", "%d%b%Y", "%B %d, %Y", "%Y-%b-%d", "%d-%b-%y", "%d %B", "%b%d", "%b_%d"),
    *("%y-%m-%d", "%d-%m-%y", "%m.%d.%y", "%y%m%d", "%d%m%y", "%m-%d", "%d.%m"),
]
CLOCK_FORMATS = ["_%H-%M-%S", "_%H%M%S", " %H.%M", "_%Hh%M", " at %I.%M.%S %p", "_%I-%M%p", "/%H-%M", "__%H_%M_%S"]


@pytest.mark.parametrize("date_format", DATE_FORMATS)
def test_daily_series_has_same_timeline_under_every_naming_scheme(date_format):
    rng = np.random.default_rng(1)
    for month in 1, 4, 6, 8, 11, 12:  # each series crosses the end of its month, and so includes a day above 12
        days = np.cumsum([0, *rng.choice([1, 1, 1, 2, 3], 11)]).tolist()
        times = [datetime(2025, month, int(rng.integers(22, 29)))] * len(days)
        prefix, suffix = rng.choice(["", "plate_", "Col0 "]), rng.choice(["", "_top", "/scan"])
        stems = [
            f"{prefix}{time + timedelta(day):{date_format}}{suffix}" for time, day in zip(times, days, strict=True)
        ]
        assert_timeline(stems, [24 * day for day in days])


@pytest.mark.parametrize("date_format", DATE_FORMATS)
@pytest.mark.parametrize("start", ["2025-01-31 09:00", "2025-12-31 15:30", "2025-05-03 20:00"])
def test_hourly_series_has_same_timeline_under_every_naming_scheme(date_format, start):
    rng = np.random.default_rng(2)
    for clock_format in CLOCK_FORMATS:
        minutes = np.cumsum([0, *rng.choice([90, 95, 120], 15)]).tolist()
        times = [datetime.fromisoformat(start) + timedelta(minutes=minute) for minute in minutes]
        assert_timeline([f"{time:{date_format}{clock_format}}" for time in times], [minute / 60 for minute in minutes])


@pytest.mark.parametrize(
    ("stems", "expected_hours"),
    [
        ("day0 day1 day2 day10", [0, 24, 48, 240]),
        ("plate2_day_1 plate2_day_3 plate2_day_12", [0, 48, 264]),
        ("p1d1 p1d3 p1d12", [0, 48, 264]),
        ("day1/scan day2/scan day10/scan", [0, 24, 216]),
        ("0h 6h 12h 108h", [0, 6, 12, 108]),
        ("t0 30min 1h 1h30 2.5h 1d", [0, 0.5, 1, 1.5, 2.5, 24]),
        ("T-30min T+0min T+90min T+120min", [0, 0.5, 2, 2.5]),
        ("wt-3dpi wt-5dpi wt-10dpi", [0, 48, 168]),
        ("PL08_DAS01_600dpi PL08_DAS02_600dpi PL08_DAS04_300dpi", [0, 24, 72]),
        ("3_das 4_das 7_das", [0, 24, 96]),
        ("day1_08h day1_20h day2_08h", [0, 12, 24]),
        ("day1_08-30 day1_20-00 day2_08-30", [0, 11.5, 24]),
        ("1d0h 1d12h 2d0h", [0, 12, 24]),
        ("2025-03-01_16h_light_day1 2025-03-01_16h_light_day3", [0, 48]),
        ("1740823200 1740826800 1740834000", [0, 1, 3]),
        ("cam_1740823200000 cam_1740826800000", [0, 1]),
        ("11-00-00_AM 12-00-00_PM 01-30-00_PM", [0, 1, 2.5]),
        ("22-00-00 23-00-00 00-00-00 01-00-00", [0, 1, 2, 3]),
        ("2025-03-01_22 2025-03-01_23 2025-03-02_00", [0, 1, 2]),
        ("28-März-2025 2-Apr-2025 1-Mai-2025", [0, 120, 816]),
        ("1-3-2025 9-3-2025 13-3-2025", [0, 192, 288]),
        ("20240101_0001 20240102_0002 20240103_0003", [0, 24, 48]),
        ("20240101_1258 20240101_1259 20240101_1300", [0, 1 / 60, 2 / 60]),
        ("20240101_0010 20240101_0020 20240101_0030", [0, 1 / 6, 2 / 6]),
        ("20240101_0001 20240101_0002 20240101_0005", None),
        ("20240101_0001 20240101_0002 20240102_0001 20240102_0002", None),
        ("31-03-2025_1 31-03-2025_2 01-04-2025_1", None),
        ("day1_morning day1_evening day2_morning", None),
        ("2025-03-27_AM11-00 2025-03-27_PM12-00 2025-03-27_PM01-30", [0, 1, 2.5]),
        ("23-00_27-03-2025 00-30_28-03-2025", [0, 1.5]),
        ("pot1_30_03 pot1_31_03 pot1_01_04", [0, 24, 48]),
        ("c1 c2 c10", None),
        ("1_01 1_02 1_03 2_01 2_02 2_03", None),
        ("exp_01_02_01 exp_01_02_02 exp_01_02_03", None),
        ("C010101 C010103 C010105 C010201", None),
        ("D0001 D0002 D0003", None),
        ("IMG_9998 IMG_9999 IMG_0001 IMG_0002", None),
        ("DCIM/100APPLE/IMG_9999 DCIM/101APPLE/IMG_0001 DCIM/101APPLE/IMG_0002", None),
        ("0000 4500 9000", None),
        ("DSC09998 DSC09999 DSC00001 DSC00002", None),
        ("IMG_9998 IMG_9999 IMG_0001_watered IMG_0002", None),
        ("20250301_IMG_9999 20250301_IMG_0001 20250302_IMG_0002 20250302_IMG_0003", None),
        ("img9998 img9999 img0 img1", None),
        ("2230 2315 0000 0045", [0, 0.75, 1.5, 2.25]),
        ("0000 0100 0200 0300", None),
        ("day1_9am day1_3.30pm day2_12am", [0, 6.5, 15]),
        ("2025年2月28日23时30分 2025年3月1日01时00分", [0, 1.5]),
    ],
)
def test_order_images_reads_names(stems, expected_hours):
    assert_timeline(stems.split(), expected_hours)


def test_counter_that_skips_zero_has_no_missing_capture():
    stems = ["G0019997", "G0019998", "G0019999", "G0020001", "G0020002", "G0020003"]
    assert assert_timeline(stems, None).capture_steps is None


def test_times_that_may_be_elapsed_or_overnight_raise():
    with pytest.raises(AmbiguousTimelineError, match="elapsed times or times of day"):
        order_shuffled(["22h30", "23h30", "00h30", "01h30"])


def test_twelve_hour_clock_without_meridiem_needs_an_assumption_or_exif_times():
    times = create_times("2025-03-01 10:00", 6, hours=1)
    stems = [f"{time:%Y-%m-%d_%I-%M-%S}" for time in times]
    with pytest.raises(AmbiguousTimelineError, match="12-hour clock"):
        order_shuffled(stems)
    assert_timeline(stems, list(range(6)), assumptions=("name-order",))
    assert_timeline(stems, list(range(6)), times)
    assert_timeline(sorted(stems), [0, 1, 2, 9, 10, 11], assumptions=("year-first",))


def test_mixed_date_formats_raise():
    with pytest.raises(AmbiguousTimelineError, match="no common format"):
        order_shuffled(["2025-03-29", "2025-03-30", "31-03-2025", "01-04-2025"])


def test_yearly_series_is_no_clock_reset():
    assert_timeline(create_counter_names(4), [0, 8760, 17520, 26280], create_times("2021-05-20", 4, days=365))


def test_clock_reset_in_names_needs_an_assumption():
    times = create_times("2025-03-01 10:00", 5, hours=1) + create_times("2000-01-01", 5, hours=1)
    stems = [f"{time:%Y%m%d_%H%M}" for time in times]
    numbered = [f"{stem}_{index:03}" for index, stem in enumerate(stems)]
    for names in stems, numbered:
        with pytest.raises(AmbiguousTimelineError, match="jumps"):
            order_shuffled(names)
    assert_timeline(numbered, list(range(10)), assumptions=("name-order",))
    assert_timeline(numbered, None, has_interval=True)


def test_ambiguous_dates_with_one_order_have_no_times():
    stems = [f"01-{number:02}-2025" for number in range(1, 9)]
    assert assert_timeline(stems, None).findings[0].severity == "warning"
    assert_timeline(stems, [24 * day for day in range(8)], assumptions=("month-first",))


def test_ambiguous_dates_with_two_orders_raise_with_alternatives():
    stems = ["01-02-2025", "01-03-2025", "02-01-2025", "03-02-2025"]
    with pytest.raises(AmbiguousTimelineError, match=r"01-02-2025.*--assume day-first") as raised:
        order_shuffled(stems)
    assert {alternative.assumption: alternative.names[0] for alternative in raised.value.alternatives} == {
        "day-first": "02-01-2025",
        "month-first": "01-02-2025",
    }
    assert order_shuffled(stems, assumptions=("month-first",))[0] == [0, 1, 2, 3]


def test_undated_name_among_dates_is_left_out_and_named():
    indices, times_s, ordering = order_shuffled(["30-03-2025", "31-03-2025", "01-04-2025", "ruler"])
    assert (indices, times_s) == ([0, 1, 2], (0, 86400, 172800))
    assert "ruler" in ordering.findings[-1].message


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ([1, 2, 3, 5, 6, 7], [0, 1, 2, 4, 5, 6]),
        ([9997, 9998, 9999, 1, 3, 4], [0, 1, 2, 3, 5, 6]),
        ([9997, 9998, 9999, 1, 2, 3], None),
        ([0, 10, 20, 30, 40, 50], None),
        ([2735, 2758, 2775, 2794, 2894], None),
    ],
)
def test_steady_counter_counts_missing_images(numbers, expected):
    steps = assert_timeline([f"IMG_{number:04}" for number in numbers], None).capture_steps
    assert (steps if steps is None else steps.tolist()) == expected


@pytest.mark.parametrize("minutes", [10, 25, 30, 60, 120])
@pytest.mark.parametrize(
    ("transition", "shift"),
    [("2025-10-26 03:00", -HOUR), ("2025-03-30 02:00", HOUR), ("2025-11-02 02:00", -HOUR), ("2025-03-09 02:00", HOUR)],
)
def test_daylight_saving_is_corrected(transition, shift, minutes):
    true_times = [
        datetime.fromisoformat(transition) + timedelta(minutes=minutes * (step + 0.2)) for step in range(-8, 9)
    ]
    wall_times = true_times[:8] + [time + shift for time in true_times[8:]]
    expected_hours = [minutes / 60 * step for step in range(17)]
    assert "IMG_0009" in assert_timeline(create_counter_names(17), expected_hours, wall_times).findings[0].message
    assert_timeline([f"{step}_{time:%Y%m%d_%H%M%S}" for step, time in enumerate(wall_times)], expected_hours)
    if len(set(wall_times)) == len(wall_times):
        names = [f"{time:%Y-%m-%d_%H-%M}" for time in wall_times]
        assert_timeline(names, expected_hours)
        assert_timeline(names, expected_hours, wall_times)


@pytest.mark.parametrize(
    ("start", "minutes", "pause_hours"),
    [
        ("2025-06-10 00:00", 30, 1),
        ("2025-06-10 10:00", 25, 1),
        ("2025-03-30 00:00", 25, 1.5),
        ("2025-10-26 00:00", 30, 1),
    ],
)
def test_pause_is_not_corrected(start, minutes, pause_hours):
    times = create_times(start, minutes=minutes)
    times[5:] = [time + pause_hours * HOUR for time in times[5:]]
    assert not assert_timeline(create_counter_names(), [(time - times[0]) / HOUR for time in times], times).findings


def test_changed_date_with_continuous_time_of_day_is_bridged():
    times = create_times("2025-03-01 10:00", hours=1)
    times[5:] = [time.replace(year=2000) for time in times[5:]]
    assert_timeline(create_counter_names(), list(range(10)), times)


def test_clock_reset_needs_interval_or_assumption():
    times = create_times("2025-03-01 10:00", 5, hours=1) + create_times("2000-01-01 00:03", 5, hours=1)
    with pytest.raises(AmbiguousTimelineError, match=r"IMG_0005 to IMG_0006.*--assume name-order"):
        order_shuffled(create_counter_names(), times)
    assert_timeline(create_counter_names(), None, times, has_interval=True)
    assert_timeline(create_counter_names(), list(range(10)), times, assumptions=("name-order",))
    assert order_shuffled(create_counter_names(), times, ("exif-order",))[0][0] == 5


def test_counter_reset_follows_exif():
    stems = [f"IMG_{number:04}" for number in (500, 501, 502, 1, 2, 3)]
    assert_timeline(stems, list(range(6)), create_times("2025-03-01 10:00", 6, hours=1))


def test_missing_capture_time_is_interpolated_only_in_steady_series():
    times = create_times("2025-03-01 10:00", hours=1)
    assert_timeline(create_counter_names(), list(range(10)), [*times[:4], None, *times[5:]])
    assert_timeline(create_counter_names(3), None, [times[0], None, times[3]])


def test_exif_times_are_checked_against_dated_names():
    stems, times = ["20240101_0800", "20240101_0900", "20240101_1000"], create_times("2024-01-01", 3, minutes=6)
    assert_timeline(stems, [0, 0.1, 0.2], times)
    assert_timeline(stems, [0, 1, 2], [times[0]] * 3)  # a stopped clock
    assert_timeline(["day1", "day2", "day4"], [0, 24, 72], times[::-1])  # the times of an export
    with pytest.raises(AmbiguousTimelineError, match="contradict"):
        order_shuffled(stems, [times[1], times[0], times[2]])


def test_equal_capture_times_give_order_without_times():
    times = create_times("2024-01-01", 2, minutes=1)
    assert_timeline(["c10", "c1", "c2"], None, [times[0], times[1], times[1]])


def test_modification_times_are_used_last():
    times = create_times("2024-01-01", 3, minutes=1)
    for stems, expected in (["c10", "c2", "c1"], (0, 60, 120)), (["0h", "1h", "2h"], (0, 3600, 7200)):
        images = [ImageEvidence(stem, stem, None, time) for stem, time in zip(stems, times, strict=True)]
        ordering = order_images(images, TimelineOptions())
        assert (ordering.indices, ordering.get_relative_times_s()) == ([0, 1, 2], expected)
