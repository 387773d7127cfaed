"""Parse the date and time in an EXIF field."""

import re
from datetime import datetime, timedelta

# Year first only: in 03-04-2024 the day and the month are ambiguous.
_TIMESTAMP_PATTERN = re.compile(
    r"""(?<!\d) (?P<year>(?:19|20)\d\d) (?P<gap>[-_.:]?) (?P<month>\d\d) (?P=gap) (?P<day>\d\d)
    (?: (?:\ at\ |[-_T.\ ]{0,3})
        (?P<clock> (?P<hour>\d\d|\d(?=[.:h])) [-_.:h]? (?P<minute>\d\d) (?:[-_.:m]?(?P<second>\d\d))? )
        (?(second) (?:\.?(?P<fraction>\d{1,6}))? )
        (?:\s?(?P<half>[AP])M(?![a-z]))?
    )? (?!\d)""",
    re.VERBOSE | re.IGNORECASE,
)


def parse_capture_time(text: str) -> datetime | None:
    """Return the first date in an EXIF field or a file name, with its time of day if it has one."""
    for match in _TIMESTAMP_PATTERN.finditer(text):
        year, month, day, hour, minute, second = (
            int(match[part] or 0) for part in ("year", "month", "day", "hour", "minute", "second")
        )
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"].upper() == "P")
        try:
            return datetime(year, month, day, hour, minute, second) + timedelta(
                seconds=float(f"0.{match['fraction'] or 0}")
            )
        except ValueError:
            continue
    return None
