"""The result cache: immutable tracker results, stored as NPZ files."""

import json
import shutil
from dataclasses import astuple, dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from plantweb.files.atomic_write import write_atomically
from plantweb.library.storage import history
from plantweb.library.storage.database import Database
from plantweb.library.storage.recordings import Recording, RecordingStore
from plantweb.library.storage.serialization import (
    deserialize_tracking_request,
    is_same_tracking_request,
    serialize_tracking_request,
)
from plantweb.model.findings import deserialize_findings, serialize_findings
from plantweb.model.recording import Setup
from plantweb.model.tracks import Point, Tracking
from plantweb.model.unet_settings import UnetTracking
from plantweb.pipeline.cache_key import compute_tracking_key
from plantweb.workers.threads import map_in_threads


@dataclass(frozen=True)
class StoredResult:
    """A result's cache key, tracking request and file."""

    key: str
    request_setup: Setup  # only the fields that affect tracking are set
    path: Path

    @property
    def by_network(self) -> bool:
        """The result's `Tracking.by_network`, read without loading its tables."""
        with np.load(self.path, allow_pickle=False) as arrays:
            return "by_network" in arrays


def save_result(tracking: Tracking, path: Path) -> None:
    """Write `tracking` as plain arrays, which can be read without any particular pandas or plantweb version."""
    arrays = {
        "camera": tracking.camera,
        "turned": np.array(tracking.turned, int),
        "unreadable": np.array(tracking.unreadable, int),
        "sources": np.array([astuple(source) for source in tracking.sources], float).reshape(-1, 3),
    }
    if tracking.by_network:
        arrays["by_network"] = np.array(True)
    if tracking.target_kinds:
        arrays["target_kinds"] = np.array(tracking.target_kinds)
    if tracking.findings:
        arrays["findings"] = np.array(json.dumps(serialize_findings(tracking.findings)))
    if isinstance(tracking, UnetTracking):
        arrays |= {"search_px": np.array(tracking.search_px), "model_updates": np.array(tracking.model_updates, int)}
    for prefix, table in (("table", tracking.table), ("curves", tracking.curves)):
        for name, column in () if table is None else table.items():
            arrays[f"{prefix}/{name}"] = column.to_numpy(None if pd.api.types.is_numeric_dtype(column) else str)
    with write_atomically(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


@lru_cache(2)
def load_result(path: Path) -> Tracking:
    """Read a file written by `save_result`. The returned object is cached and shared: do not mutate it."""
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(zip(file, map_in_threads(file.__getitem__, file), strict=True))
    table, curves = (
        {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
        for prefix in ("table/", "curves/")
    )
    tracking = Tracking(
        pd.DataFrame(table),
        arrays["camera"],
        curves=pd.DataFrame(curves, copy=False) if curves else None,
        turned=tuple(arrays["turned"].tolist()),
        unreadable=tuple(arrays["unreadable"].tolist()),
        sources=tuple(Point(x, y, int(frame)) for x, y, frame in arrays["sources"].tolist()),
        by_network="by_network" in arrays,
        findings=deserialize_findings(json.loads(str(arrays.get("findings", "[]")))),
        target_kinds=tuple(map(str, arrays.get("target_kinds", ()))),  # type: ignore[arg-type]
    )
    if "model_updates" not in arrays:
        return tracking
    model_updates = tuple(arrays["model_updates"].tolist())
    return UnetTracking(**vars(tracking), search_px=float(arrays["search_px"]), model_updates=model_updates)


def get_result_path(recording: Recording, key: str) -> Path:
    """Return the path of the recording's result with the cache key `key`."""
    return recording.directory / f"result-{key}.npz"


def get_correction_result_path(recording: Recording, entry_number: int) -> Path:
    """Return the path of the tracks that a worker computed for the history entry `entry_number`."""
    return recording.directory / f"followed-{entry_number}.npz"


def read_max_track_and_plant_numbers(path: Path) -> tuple[int, int]:
    """Return the highest track number and the highest plant number of the result at `path`."""
    tracking = load_result(path)
    plant_numbers = np.nan_to_num(np.asarray(tracking.table.get("plant", [1])), nan=1)
    return int(tracking.table["track"].to_numpy().max(initial=0)), int(plant_numbers.max(initial=len(tracking.sources)))


class ResultStore:
    """The `results` table, which links each recording to its result files."""

    def __init__(self, database: Database, recording_store: RecordingStore) -> None:
        self._database = database
        self._recording_store = recording_store

    def list_results(self, recording: Recording) -> list[StoredResult]:
        """Return all results of `recording`, oldest first."""
        rows = self._database.fetch_rows("SELECT * FROM results WHERE recording = ? ORDER BY id", recording.id)
        return [
            StoredResult(
                row["key"], deserialize_tracking_request(row["request"]), get_result_path(recording, row["key"])
            )
            for row in rows
        ]

    def find_current(self, recording: Recording, candidates: list[StoredResult] | None = None) -> StoredResult | None:
        """Return the newest result for the recording's tracking request, even one from an earlier tracker version."""
        newest_first = reversed(self.list_results(recording) if candidates is None else candidates)
        matches = (result for result in newest_first if is_same_tracking_request(result.request_setup, recording.setup))
        return next((result for result in matches if result.path.exists()), None)

    def attach_cached_result(self, recording: Recording) -> bool:
        """Attach this tracker version's result for the recording's setup, and return whether one exists.

        The file is copied from another recording with the same cache key if necessary.
        """
        key = compute_tracking_key(recording.clip, recording.setup)
        path = get_result_path(recording, key)
        # An archive can contain forged results, so an imported result is never reused for another recording.
        query = (
            "SELECT recording FROM results JOIN recordings ON recordings.id = recording WHERE key = ? AND NOT imported"
        )
        for (id,) in self._database.fetch_rows(query, key):
            duplicate = self._recording_store.find(id)
            if duplicate and not path.exists() and (cached_path := get_result_path(duplicate, key)).exists():
                with cached_path.open("rb") as source, write_atomically(path) as destination:
                    shutil.copyfileobj(source, destination)
        if not path.exists():
            return False
        with self._database.open_transaction() as connection:
            if connection.execute(
                "INSERT OR IGNORE INTO results (recording, key, request) VALUES (?, ?, ?)",
                (recording.id, key, serialize_tracking_request(recording.setup)),
            ).rowcount:
                history.append_history_entry(connection, recording.id, "result", result=key)
        return True
