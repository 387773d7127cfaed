"""Import the upload argv[2] in copies of the library argv[1], killing the process of copy n after n writes."""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from plantweb.library.service import Library
from plantweb.library.storage.database import Database

root, upload_id = Path(sys.argv[1]), sys.argv[2]


def import_until_killed(library_directory, remaining_writes):
    def count_write():
        nonlocal remaining_writes
        if (remaining_writes := remaining_writes - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)

    def open_transaction(self, original=Database.open_transaction):
        count_write()
        return original(self)

    library = Library(library_directory)
    Database.open_transaction = open_transaction
    sys.addaudithook(lambda event, _: event in ("os.rename", "shutil.rmtree") and count_write())
    library.add_upload(upload_id)


for write_count in itertools.count():
    root_copy = shutil.copytree(root, root.with_name(f"killed-{write_count}"))
    if not os.fork():
        import_until_killed(root_copy, write_count)
        os._exit(0)
    if (exit_code := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
        sys.exit(exit_code)
