"""Name and write the image files of charts. Matplotlib is imported only when one is rendered."""

from collections.abc import Sequence
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from plantweb.errors import InputError
from plantweb.model.tracks import ProgressCallback
from plantweb.plots.style import Chart
lazy from plantweb.plots.static_images import render_chart_images

CHART_IMAGE_FORMATS = ("png", "svg")


def list_chart_file_names(charts: Sequence[Chart]) -> list[str]:
    """Return the file name of each chart in each of `CHART_IMAGE_FORMATS`."""
    return [chart.make_file_name(image_format) for image_format in CHART_IMAGE_FORMATS for chart in charts]


def write_chart_file(path: Path, file_name: str, charts: Sequence[Chart], progress: ProgressCallback) -> None:
    """Write one chart or a ZIP of all. `file_name` is one of `list_chart_file_names`, or charts-FORMAT.zip."""
    (image_format,) = (
        image_format
        for image_format in CHART_IMAGE_FORMATS
        if file_name.endswith((f".{image_format}", f"-{image_format}.zip"))
    )
    charts_by_name = {chart.make_file_name(image_format): chart for chart in charts}
    if file_name in charts_by_name:
        path.write_bytes(*render_chart_images([charts_by_name[file_name]], image_format))
        return
    if not charts:
        raise InputError("There is nothing to draw a chart of; check the tracks, the scale and the times.")
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for written_count, (member_name, image) in enumerate(
            zip(charts_by_name, render_chart_images(charts_by_name.values(), image_format), strict=True), 1
        ):
            archive.writestr(member_name, image)
            progress(written_count, len(charts))
