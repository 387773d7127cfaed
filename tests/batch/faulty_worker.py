"""The real worker, with a failure injected by a flag file beside the recording, such as NAME.crash or NAME.hang."""

import os
import threading

from plantweb.pipeline import inputs
from plantweb.workers import main

original_read_clip_metadata = inputs.read_clip_metadata


def read_metadata_or_fail(source, kind, options):
    if source.with_suffix(".once").exists():
        source.with_suffix(".once").unlink()
        os._exit(9)
    if source.with_suffix(".crash").exists():
        os._exit(11)
    if source.with_suffix(".hang").exists():
        source.with_suffix(".pid").write_text(str(os.getpid()))
        threading.Event().wait()
    if source.with_suffix(".bug").exists():
        raise TypeError("injected bug")
    if source.with_suffix(".memory").exists():
        raise MemoryError
    return original_read_clip_metadata(source, kind, options)


inputs.read_clip_metadata = read_metadata_or_fail
main.main()
