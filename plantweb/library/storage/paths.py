"""File names within a library directory, and the default location of that directory."""

import re
from pathlib import Path

import platformdirs

# In the library directory.
DATABASE_FILE_NAME = "library.sqlite"
ROSTER_FILE_NAME = "class.json"
BACKUP_TIMES_FILE_NAME = "backups.txt"
WEIGHTS_DIRECTORY_NAME = "weights"

# In a recording's directory.
ORIGINALS_DIRECTORY_NAME = "originals"
BATCH_STATE_FILE_NAME = "batch.json"
DECODER_FAILURES_FILE_TEMPLATE = "faults-{code_version}.txt"

SHA256_PATTERN = "[0-9a-f]{64}"
# The files in a recording's directory that cannot be regenerated: results, correction results, rig images and tracings.
PERSISTENT_FILE_PATTERN = re.compile(
    rf"result-{SHA256_PATTERN}\.npz|followed-[0-9]{{1,9}}\.npz|(rig|tracing)-{SHA256_PATTERN}"
)


def get_default_library_directory() -> Path:
    """Return the library directory in the current user's data directory."""
    return platformdirs.user_data_path("plantweb", appauthor=False)
