"""Fill a recording's disk caches once its edits have stopped, so that pages and downloads do not wait for them."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from plantweb.diagnostics import report_error
from plantweb.errors import InputError
from plantweb.library.export.recording import RecordingExporter
from plantweb.library.export.table_cache import RecordingTableCache
from plantweb.library.previews.cache import BACKGROUND_NICENESS, BACKGROUND_STALL_TIMEOUT_S
from plantweb.library.review.summaries import get_recording_summary
from plantweb.library.service import Library
from plantweb.workers.pool import PoolSettings, ProcessPool
from plantweb.workers.process import DEFAULT_WORKER_COMMAND

PRECOMPUTE_DEBOUNCE_S = 5.0  # without an edit; a reviewer edits in bursts, and only the last revision is needed
PRECOMPUTE_IDLE_TIMEOUT_S = 120.0

_REVISIONS_SQL = (
    "SELECT recording, max(number) FROM history WHERE recording IN (SELECT recording FROM results) GROUP BY 1"
)


@contextmanager
def run_background_precompute(library: Library) -> Iterator[None]:
    """Keep the caches of `library` up to date while the context is open, in an idle-priority process."""
    settings = PoolSettings(
        niceness=BACKGROUND_NICENESS,
        stall_timeout_s=BACKGROUND_STALL_TIMEOUT_S,
        idle_timeout_s=PRECOMPUTE_IDLE_TIMEOUT_S,
    )
    pool, closed = ProcessPool(settings, library.root), threading.Event()
    pool.start(DEFAULT_WORKER_COMMAND)
    threading.Thread(target=_poll_for_stale_caches, args=(library, pool, closed), daemon=True).start()
    try:
        yield
    finally:
        closed.set()
        pool.close()


def precompute_recording_caches(root: Path, id: str) -> None:
    """Fill the caches of recording `id` in the library at `root`. Bad input is reported when a cache is next needed."""
    with closing(Library(root)) as library, suppress(InputError):
        revision, recording = library.get_revision(id), library.get_recording(id)
        get_recording_summary(library, recording, revision)
        RecordingTableCache(library, recording, revision).populate()
        RecordingExporter(library, id).render_report()


def _poll_for_stale_caches(library: Library, pool: ProcessPool, closed: threading.Event) -> None:
    previous_revisions: set[tuple[str, int]] = set()  # pairs of recording id and revision
    attempted_revisions: set[tuple[str, int]] = set()
    while not closed.wait(PRECOMPUTE_DEBOUNCE_S):
        try:
            revisions = set(map(tuple, library.database.fetch_rows(_REVISIONS_SQL)))
            stable_revisions, previous_revisions = revisions & previous_revisions, revisions
            attempted_revisions &= revisions
            for id, revision in stable_revisions - attempted_revisions:
                if library.is_saturated():  # even the lowest priority gets some percent of the CPU time
                    break
                attempted_revisions.add((id, revision))
                recording = library.find_recording(id)
                if recording and not RecordingTableCache(library, recording, revision).is_populated:
                    pool.call(precompute_recording_caches, library.root, id)
        except Exception as error:
            report_error(error, library.root, "Measuring in the background failed")
