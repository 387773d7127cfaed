"""Write a batch's summary.csv and recordings.csv."""

import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa

from plantweb.diagnostics import is_file_error, report_error
from plantweb.errors import InputError
from plantweb.files.atomic_write import write_atomically
from plantweb.formats.csv_writer import write_csv
from plantweb.formats.table_spool import TableSpool, deserialize_arrow_table, serialize_arrow_table, to_arrow_table
from plantweb.library.export.recording import RecordingExporter
from plantweb.library.review.summaries import build_review_queue_entries, load_recording_summaries
from plantweb.library.service import Library
from plantweb.library.storage.cache import SummaryFile
from plantweb.library.storage.recordings import Recording
from plantweb.model.analysis import LABEL_COLUMNS

BATCH_SUMMARY_FILE, BATCH_RECORDINGS_FILE = "summary.csv", "recordings.csv"
# Only a batch writes this member of the summary file, so its absence means that the recording changed since the last
# run, even if the app has cached its own tables for that change.
_BATCH_MEMBER_NAME = "batch-summary.arrow"
_LEADING_COLUMNS = ["recording", "recording_id", "kind", "review"]


def has_batch_summary(recording: Recording, revision: int) -> bool:
    """Return whether a batch has cached the rows of `recording` at `revision`, so that the next one can skip it."""
    return SummaryFile(recording, revision).has_member(_BATCH_MEMBER_NAME)


def ensure_batch_summary(library: Library, recording_id: str) -> Path:
    """Cache the recording's rows of summary.csv if necessary, and return the path of its summary file."""
    _load_batch_summary(library, recording_id)
    return SummaryFile(library.get_recording(recording_id), library.get_revision(recording_id)).path


def _load_batch_summary(library: Library, recording_id: str) -> pa.Table:
    """Return the recording's summary table with its labels first, computing and caching it if necessary."""
    revision, recording = library.get_revision(recording_id), library.get_recording(recording_id)
    summary_file = SummaryFile(recording, revision)
    if content := summary_file.read_member(_BATCH_MEMBER_NAME):
        return deserialize_arrow_table(content)
    summary = RecordingExporter(library, recording_id).analysis.summary
    # Cache the review queue's row while the analysis is in memory, or the app's first page would compute it again.
    build_review_queue_entries(library, [recording])
    table = to_arrow_table(summary[list(dict.fromkeys([*LABEL_COLUMNS, *summary]))])
    summary_file.add_members({_BATCH_MEMBER_NAME: bytes(serialize_arrow_table(table))})
    return table


def write_batch_tables(library: Library, recordings: pd.DataFrame) -> None:
    """Write `recordings`, and the corrected summaries of its rows that have a recording_id.

    `recordings` is changed in place: findings are added to the notes, and a recording that can no longer be measured
    is marked as failed.
    """
    reviews = library.get_all_reviews()
    with tempfile.TemporaryFile(dir=library.root) as scratch_file:
        spool = TableSpool(scratch_file)
        spool.add(to_arrow_table(pd.DataFrame(columns=_LEADING_COLUMNS)))
        for row in recordings[recordings.recording_id.isin(reviews)].itertuples():
            try:
                summary = _load_batch_summary(library, row.recording_id)
            except InputError as error:
                recordings.loc[row.Index, ["state", "note"]] = "failed", f"It was changed in the app meanwhile. {error}"
                continue
            except Exception as error:
                if is_file_error(error):
                    raise
                message = report_error(error, library.root, f"Measuring recording {row.recording!r} failed")
                recordings.loc[row.Index, ["state", "note"]] = "failed", message
                continue
            for *_, cached in load_recording_summaries(
                library, [library.get_recording(row.recording_id)], reviews, None
            ):
                notes = row.note, *cached.warnings, *cached.info_messages
                recordings.loc[row.Index, "note"] = " ".join(filter(None, notes))
            values = row.recording, row.recording_id, row.kind, reviews[row.recording_id][1].state
            columns = [pa.repeat(value, len(summary)).dictionary_encode() for value in values]
            spool.add(pa.table([*columns, *summary.columns], [*_LEADING_COLUMNS, *summary.column_names]))
        with write_atomically(library.root / BATCH_SUMMARY_FILE) as file:
            write_csv(file, spool)
    with write_atomically(library.root / BATCH_RECORDINGS_FILE) as file:
        write_csv(file, TableSpool.from_dataframe(recordings))
