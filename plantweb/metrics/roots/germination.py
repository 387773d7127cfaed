"""Date each seed's germination by its first root, as docs/root-metrics.md defines."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from plantweb.metrics.columns import convert_to_output_units
from plantweb.model.analysis import format_default_plant_name
from plantweb.model.calibration import Units
from plantweb.model.findings import Finding
from plantweb.model.tracks import TrackStatus

_SEED_QUANTITIES = {
    **{"plant": None, "germinated": None},
    **dict.fromkeys(("germination", "germination_low", "observed"), "age"),
    "notes": None,
}
# A radicle's initial elongation rate is measured over this many detections.
_INITIAL_DETECTION_COUNT = 3
# A root is too long to be a new radicle if its first length exceeds all three: the growth of this many scan intervals,
# this fraction of its greatest length, and this many diameters, which allows for a source inside the seed.
_MAX_RADICLE_AGE_INTERVALS, _MAX_RADICLE_LENGTH_FRACTION, _MAX_RADICLE_DIAMETERS = 5, 0.5, 10


def measure_germination(
    detected: pd.DataFrame, plant_ids: Iterable[int], scan_times: pd.Series, units: Units
) -> tuple[pd.DataFrame, tuple[Finding, ...]]:
    """Return a row for each of `plant_ids` in `units`, and a finding for each first root that cannot be dated.

    `detected` holds the rows of the tracks table in which a tip was seen, sorted by track and frame. `scan_times` has
    each scan's time in seconds (or frames), by frame.
    """
    first_rows = detected.drop_duplicates("track").sort_values(["frame", "steady_length_px"], ascending=[True, False])
    radicle_by_plant = first_rows.drop_duplicates("plant").set_index("plant").track.to_dict()
    rows_by_track, seeds, findings = detected.groupby("track").indices, [], []
    for plant in sorted(set(plant_ids)):
        seed = {"plant": plant, "germinated": plant in radicle_by_plant, "observed": scan_times.iloc[-1], "notes": ""}
        if plant not in radicle_by_plant:
            seed["notes"] = "Not germinated: no root of this seed is seen in these frames."
        elif finding := _add_germination_times(seed, detected.iloc[rows_by_track[radicle_by_plant[plant]]], scan_times):
            findings.append(finding)
        seeds.append(seed)
    return convert_to_output_units(seeds, _SEED_QUANTITIES, units), tuple(findings)


def _add_germination_times(seed: dict[str, Any], radicle: pd.DataFrame, scan_times: pd.Series) -> Finding | None:
    """Date `seed` by the detections of its first root. Return a finding if that root cannot be a new radicle."""
    frames, lengths = radicle.frame.to_numpy(), radicle.steady_length_px.to_numpy()
    scan, times = int(scan_times.index.searchsorted(frames[0])), scan_times.to_numpy()
    if scan == 0:
        seed["notes"] = "No germination time: the radicle is there in the first frame."
        return None
    initial_times = scan_times.reindex(frames[:_INITIAL_DETECTION_COUNT]).to_numpy()
    if initial_times[-1] > initial_times[0] and radicle.status.iloc[0] != TrackStatus.MANUAL:
        rate = (lengths[len(initial_times) - 1] - lengths[0]) / (initial_times[-1] - initial_times[0])
        interval_growth = rate * (times[scan] - times[scan - 1])
        diameter = np.nan_to_num(radicle.steady_diameter_px.iloc[0])
        max_lengths = [
            _MAX_RADICLE_AGE_INTERVALS * interval_growth,
            _MAX_RADICLE_LENGTH_FRACTION * np.fmax.reduce(lengths),
            _MAX_RADICLE_DIAMETERS * diameter,
        ]
        if lengths[0] > np.max(max_lengths):
            finding = _build_late_root_finding(seed["plant"], int(radicle.track.iloc[0]), frames[0])
            seed["notes"] = finding.message
            return finding
        # A tracker misses a radicle's first stub. Its length cannot be extrapolated further than one scan, because it
        # includes the unknown distance from the source to the seed's surface.
        if scan > 1 and lengths[0] - diameter > interval_growth > 0:
            scan -= 1
            seed["notes"] = f"Dated one frame before its first detection in frame {frames[0]}, by the radicle's length."
    seed["germination_low"], seed["germination"] = times[scan - 1 : scan + 1]
    return None


def _build_late_root_finding(plant: int, track: int, frame: int) -> Finding:
    message = (
        f"{format_default_plant_name('roots', plant)} has no germination time: root {track} is already long when it "
        f"first shows in frame {frame}, so it was missed earlier or belongs to another plant. Check it in Review."
    )
    return Finding("identity", message, tracks=(track,))
