"""Import a synthetic example."""

from plantweb.files.atomic_write import sync_tree
from plantweb.library.ingest.transaction import ImportTransaction
from plantweb.model.analysis import RecordingKind
from plantweb.model.calibration import Calibration
from plantweb.model.recording import Setup
from plantweb.pipeline import inputs
lazy from plantweb.synthetic.examples import write_root_example, write_shoot_example


def import_example(transaction: ImportTransaction, kind: RecordingKind) -> None:
    """Draw the example of `kind`, and add it to `transaction` with its marks and calibration."""
    library = transaction.library
    if kind == "roots":
        source = transaction.create_scratch_directory() / "scans"
        scans = library.decoder_pool.call(write_root_example, source)
        calibration = Calibration(scans.mm_per_px)
        setup = Setup(name="Drawn roots", kind=kind, sources=scans.sources, calibration=calibration)
    else:
        source = transaction.create_scratch_directory() / "example.mp4"
        clip = library.decoder_pool.call(write_shoot_example, source)
        calibration = Calibration(clip.mm_per_px, clip.interval_s)
        setup = Setup(name="Drawn example", tips=clip.tips, bases=clip.bases, calibration=calibration)
    sync_tree(source.parent)
    metadata = library.decoder_pool.call(inputs.read_clip_metadata, source, kind)
    id = transaction.reserve_recording_id()
    library.recording_store.insert(id, source.parent, source, source.name, metadata, setup)
