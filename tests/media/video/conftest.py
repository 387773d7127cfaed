import pytest

from plantweb.media.video.reader import VideoFrames
from plantweb.media.video.signatures import probe_video_file


@pytest.fixture(scope="session")
def open_video():
    return lambda path: VideoFrames(probe_video_file(path))
