"""Search recordings for scale proposals in the background, and store them beside each recording."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from plantweb.errors import InputError, InternalError
from plantweb.library.storage.decoder_failures import record_decoder_failures
from plantweb.library.storage.recordings import Recording
from plantweb.library.storage.scale_proposals import (
    get_scale_proposals_path,
    load_scale_proposals,
    save_scale_proposals,
)
from plantweb.model.scale_proposals import ScaleProposals
from plantweb.pipeline.inputs import read_scale_proposals
from plantweb.workers.pool import ProcessPool

# One search at a time, so that a whole class leaves the other decoders to previews, and no request waits for one.
_search_executor = ThreadPoolExecutor(1, "scale-search")
_searches_lock = threading.Lock()
# By the path of the result. A search stays here if it failed or could not be stored, so that it is not repeated.
_searches: dict[Path, Future[ScaleProposals]] = {}


def poll_scale_proposals(decoder_pool: ProcessPool, recording: Recording) -> ScaleProposals | None:
    """Return the recording's proposals, or queue the search and return None. A failed search proposes nothing."""
    if not recording.clip.pictures:
        return ScaleProposals()
    path = get_scale_proposals_path(recording)
    with _searches_lock:
        if proposals := load_scale_proposals(path):
            return proposals
        if path not in _searches:
            _searches[path] = _search_executor.submit(_run_search, decoder_pool, recording, path)
        return _searches[path].result() if _searches[path].done() else None


def _run_search(decoder_pool: ProcessPool, recording: Recording, path: Path) -> ScaleProposals:
    try:
        recording.check_source_unchanged()
        with record_decoder_failures(recording, "scale"):
            proposals = decoder_pool.call(read_scale_proposals, recording.source, recording.clip)
    except InputError, InternalError, OSError:  # the viewer reports the same error for the frame itself
        return ScaleProposals()
    with suppress(OSError):
        save_scale_proposals(path, proposals)
        with _searches_lock:
            del _searches[path]
    return proposals
