"""Propose the sources of a root recording's plants, and store them beside the recording."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict

from plantweb.diagnostics import compute_code_version
from plantweb.files.atomic_write import write_atomically
from plantweb.library.jobs.tasks import run_source_search
from plantweb.library.storage.decoder_failures import record_decoder_failures
from plantweb.library.storage.recordings import Recording
from plantweb.model.tracks import Point
from plantweb.workers.pool import ProcessPool


def get_proposed_sources(decoder_pool: ProcessPool, recording: Recording) -> tuple[Point, ...]:
    """Return the sources that the tracker uses if none is marked. A search takes seconds, so its result is stored."""
    recording.check_source_unchanged()
    crop = recording.setup.crop
    key = json.dumps(
        [
            compute_code_version(),
            recording.clip.sha256,
            recording.clip.selection_digest,
            crop,
            recording.setup.reference,
            recording.weights_path and recording.setup.weights,
        ]
    )
    path = recording.directory / f"sources-{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"
    with suppress(FileNotFoundError):
        return tuple(Point(**fields) for fields in json.loads(path.read_bytes()))
    with record_decoder_failures(recording, "sources"):
        sources = decoder_pool.call(
            run_source_search, recording.source, recording.clip, crop, recording.rig_image_path, recording.weights_path
        )
    with suppress(OSError), write_atomically(path) as file:  # on a full disk, the search is repeated
        file.write(json.dumps([asdict(source) for source in sources]).encode())
    return sources
