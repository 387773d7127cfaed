"""The export formats of a recording and of a selection, and their file names."""

from typing import NamedTuple

from pathvalidate import sanitize_filename

from plantweb.errors import InputError
from plantweb.library.storage.recordings import Recording
from plantweb.model.analysis import RecordingKind
from plantweb.text import replace_unprintable

_TABLES_CATEGORY, _IMAGES_CATEGORY, _INTERCHANGE_CATEGORY = "Tables (CSV)", "Images", "For other programs"
# File systems limit a name to 255 bytes, which must also hold the format's name.
_MAX_STEM_BYTES = 120


class UnknownExportError(InputError):
    """The requested file name is neither an export format nor a chart."""


class ExportFormat(NamedTuple):
    """An exportable file, with the labels of its download button."""

    name: str  # the file name, without the prefix for the recording
    title: str
    description: str
    category: str = ""  # the heading of the collapsed section that lists it; empty for the main files


_TABLE_FORMATS = {
    "shoots": [
        ExportFormat("summary.csv", "Summary", "A row for each plant", _TABLES_CATEGORY),
        ExportFormat("tracks.csv", "Tracks", "Each tip in every frame", _TABLES_CATEGORY),
        ExportFormat("courses.csv", "Time courses", "Speed, lean and bend over time", _TABLES_CATEGORY),
        ExportFormat("cycles.csv", "Cycles", "A row for each cycle", _TABLES_CATEGORY),
        ExportFormat("curves.csv", "Centre lines", "Each stem in every frame", _TABLES_CATEGORY),
    ],
    "roots": [
        ExportFormat("summary.csv", "Summary", "A row for each root", _TABLES_CATEGORY),
        ExportFormat("plants.csv", "Plants", "Each plant in every frame", _TABLES_CATEGORY),
        ExportFormat("tracks.csv", "Tracks", "Each tip in every frame", _TABLES_CATEGORY),
        ExportFormat("seeds.csv", "Germination", "A row for each seed", _TABLES_CATEGORY),
        ExportFormat("diameter_classes.csv", "Diameter classes", "Each plant's length by diameter", _TABLES_CATEGORY),
        ExportFormat("depth_bands.csv", "Width by depth", "Each plant in horizontal bands", _TABLES_CATEGORY),
        ExportFormat("courses.csv", "Time courses", "Length and growth over time", _TABLES_CATEGORY),
        ExportFormat("curves.csv", "Centre lines", "Each root in every frame", _TABLES_CATEGORY),
    ],
}
_CHART_FORMATS = [
    ExportFormat("charts-png.zip", "Charts as PNG", "For slides and documents", _IMAGES_CATEGORY),
    ExportFormat("charts-svg.zip", "Charts as SVG", "Sharp at any size, and editable", _IMAGES_CATEGORY),
]
_INTERCHANGE_FORMATS = {
    "shoots": ExportFormat(
        "plant-tracer.csv", "Plant Tracer CSV", "The tips as Plant Tracer writes them", _INTERCHANGE_CATEGORY
    ),
    "roots": ExportFormat("roots.rsml", "RSML", "For other root software", _INTERCHANGE_CATEGORY),
}
# The sheets of workbook.xlsx.
WORKBOOK_TABLES = {
    "shoots": ("summary", "tracks", "cycles", "plant_tracer_worksheet", "findings", "settings", "history"),
    "roots": (
        "summary",
        "plants",
        "tracks",
        "seeds",
        "diameter_classes",
        "depth_bands",
        "findings",
        "settings",
        "history",
    ),
}
# The sheets of a comparison's workbook, and the fields of `Comparison` that they hold.
COMPARISON_TABLES = {
    "comparison": "plants",
    "groups": "groups",
    "tests": "tests",
    "left_out": "left_out",
    "comparison_courses": "courses",
}
# A selection's ZIP files, and the file that they contain for each recording.
MEMBER_NAME_BY_ZIP_NAME = {
    "reports.zip": "report.html",
    "videos.zip": "video.mp4",
    "plant-tracer.zip": "plant-tracer.csv",
    "rsml.zip": "roots.rsml",
}


def list_recording_formats(recording: Recording) -> list[ExportFormat]:
    """Return the formats that `recording` supports, in display order."""
    kind = recording.setup.kind
    summary, *other_tables = _TABLE_FORMATS[kind]
    video = ExportFormat("video.mp4", "Video", "The tracks drawn on the recording")
    return [
        ExportFormat("report.html", "Download the report", "Images, numbers and charts; prints well"),
        summary._replace(title="Summary as CSV", category=""),
        ExportFormat("workbook.xlsx", "Excel workbook", "The tables and settings in one file"),
        *([video] if recording.clip.pictures and recording.clip.frames > 1 else []),
        *other_tables,
        *_CHART_FORMATS,
        _INTERCHANGE_FORMATS[kind],
        ExportFormat(
            "recording.zip", "The whole recording", "With all work on it, for another plantweb", _INTERCHANGE_CATEGORY
        ),
    ]


def list_selection_formats(kind: RecordingKind) -> list[ExportFormat]:
    """Return the formats of a selection of `kind`, in display order."""
    interchange_format = _INTERCHANGE_FORMATS[kind]
    (zip_name,) = (name for name, member in MEMBER_NAME_BY_ZIP_NAME.items() if member == interchange_format.name)
    return [
        ExportFormat("comparison.html", "Download the comparison", "A report with plots and tests; prints well"),
        ExportFormat("comparison.xlsx", "Comparison for Excel", "Plants, groups and tests in one file"),
        ExportFormat("comparison.csv", "Compared plants", "A row for each plant", _TABLES_CATEGORY),
        ExportFormat("groups.csv", "Groups", "Medians with their intervals", _TABLES_CATEGORY),
        ExportFormat("tests.csv", "Tests", "Rank tests between the groups", _TABLES_CATEGORY),
        *_TABLE_FORMATS[kind],
        *_CHART_FORMATS,
        ExportFormat("reports.zip", "Reports", "One for each recording", _IMAGES_CATEGORY),
        ExportFormat("videos.zip", "Videos", "One for each recording", _IMAGES_CATEGORY),
        ExportFormat("workbook.xlsx", "Excel workbook", "Every recording's tables and settings", _INTERCHANGE_CATEGORY),
        interchange_format._replace(name=zip_name, description="One file for each recording"),
        ExportFormat(
            "recordings.zip",
            "The whole recordings",
            "With all work on them, for another plantweb",
            _INTERCHANGE_CATEGORY,
        ),
    ]


def sanitize_file_stem(name: str) -> str:
    """Return `name` as a file stem that is valid on every file system.

    Leading dots (hidden files), leading hyphens (command-line options) and bidirectional overrides are removed.
    """
    truncated_name = " ".join(replace_unprintable(name).split()).encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
    return sanitize_filename(truncated_name, "_").strip(" .-") or "recording"
