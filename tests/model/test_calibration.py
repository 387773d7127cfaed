import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plantweb.errors import InputError
from plantweb.model.calibration import Calibration, Ruler, format_duration, parse_duration, parse_length_mm
from plantweb.model.tracks import Point


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("2min", 120),
        (" 1.5 H ", 5400),
        ("1,5 h", 5400),
        ("9h50m", 35400),
        ("9 hours, and 50 mins.", 35400),
        ("2\N{NO-BREAK SPACE}days", 172800),
        (".5s", 0.5),
        *((text, 5400) for text in ("1h30", "1 h 30", "1:30:00", "01:30 h", "90 mins", "1½ hours", "1 1/2 h", "1h30'")),
        *((text, 270) for text in ("4'30", "4' 30''", "4\u201930\u201d", "4 min 30", "4:30 min", "0:04:30")),
        ("4'", 240),
        ("every 1d12", 129600),
        ("2 weeks", 1209600),
    ],
)
def test_parse_duration_accepts_common_notations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text",
    ["", "min", "-2min", "0s", "2 ms", "1,500 s", "1e3s", "1.2.3h", "1h75", "1.5h30", "5s 3", "1 30 min", "1/0 h"],
)
def test_parse_duration_rejects_ambiguous_text(text):
    with pytest.raises(InputError):
        parse_duration(text)


@pytest.mark.parametrize(("text", "message"), [("1:30", "1 h 30 min or 1 min 30 s"), ("5", "unit.*5 min or 5 h")])
def test_parse_duration_names_the_possible_readings(text, message):
    with pytest.raises(InputError, match=message):
        parse_duration(text)


@pytest.mark.parametrize(
    ("texts", "length_mm"),
    [
        (("1 inch", '1"', "1\u201d", "1 in.", "2.54cm"), 25.4),
        (("20", "20.", "20 millimetres", "20MM", "2 cm", "2 centimeters", "0.02 m"), 20),
        (("0,5 cm", ".5cm", "1/2 cm"), 5),
        (("500 \N{MICRO SIGN}m", "500 \N{GREEK SMALL LETTER MU}m", "500um", "500 microns"), 0.5),
        (("1½ inches", "1 1/2 in"), 38.1),
    ],
)
def test_parse_length_mm_accepts_common_notations(texts, length_mm):
    assert [parse_length_mm(text) for text in texts] == [length_mm] * len(texts)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((text, "more than zero") for text in ("0", "0 cm", "-5", "\N{MINUS SIGN}5 mm", "9" * 400)),
        *((text, "one number") for text in ("", "cm", "20 px", "1 000", "2 cm 5", "nan", "1e3")),
        ("1,000", "thousands or decimals"),
    ],
)
def test_parse_length_mm_names_the_cause_of_an_error(text, message):
    with pytest.raises(InputError, match=message):
        parse_length_mm(text)


def test_format_duration_uses_two_largest_units():
    formatted = [format_duration(seconds) for seconds in (0.5, 59.99, 90, 3599.9, 35400, 200000)]
    assert formatted == ["0.5 s", "1 min", "1 min 30 s", "1 h", "9 h 50 min", "2 d 8 h"]


@settings(derandomize=True, database=None)
@given(st.floats(0.01, 1e8))
def test_parse_duration_inverts_format_duration(seconds):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.011)


@pytest.mark.parametrize(
    "values", [{"mm_per_px": 0}, {"mm_per_px": float("nan")}, {"interval_s": -1}, {"interval_s": 1, "duration_s": 9}]
)
def test_calibration_rejects_invalid_values(values):
    with pytest.raises(InputError):
        Calibration(**values)


def test_incomplete_ruler_keeps_given_scale():
    ends = Point(0, 0), Point(0, 100)
    rulers = Ruler(ends[:1], 20, 0.5), Ruler(ends, None, 0.5), Ruler(ends, 20, 0.5), Ruler(ends[:1], 20)
    assert [ruler.mm_per_px for ruler in rulers] == [0.5, 0.5, 0.2, None]
