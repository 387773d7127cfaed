from datetime import datetime

import pytest

from plantweb.media.images.timestamps import parse_capture_time


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("plant-20161108080000", "2016-11-08 08:00"),
        ("2012_11_20_08h30", "2012-11-20 08:30"),
        ("2012_11_20_8h30", "2012-11-20 08:30"),
        ("IMG_20240101_120000", "2024-01-01 12:00"),
        ("IMG_20240101_120000_1", "2024-01-01 12:00"),
        ("PXL_20240101_120001250", "2024-01-01 12:00:01.250"),
        ("tray2019_2024-01-31T07-05-09Z", "2024-01-31 07:05:09"),
        ("Screenshot 2024-01-01 at 1.02.03\u202fPM", "2024-01-01 13:02:03"),
        ("dish 2024-03-05", "2024-03-05"),
        ("2024:03:05 17:00:01", "2024-03-05 17:00:01"),
        ("0000:00:00 00:00:00", None),
        ("IMG_20241301_120000", None),
        ("frame_00020101", None),
        ("03-04-2024", None),
    ],
)
def test_parse_capture_time_finds_first_timestamp(text, expected):
    assert parse_capture_time(text) == (expected and datetime.fromisoformat(expected))
