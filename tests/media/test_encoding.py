import io

import av
import numpy as np
from PIL import Image

from plantweb.media import open_frames
from plantweb.media.encoding import encode_jpeg, write_video

LEAF = np.full((33, 45, 3), (40, 200, 70), np.uint8)


def test_encode_jpeg_preserves_color_and_writes_no_metadata():
    image = Image.open(io.BytesIO(encode_jpeg(LEAF)))
    assert np.abs(np.array(image, int) - LEAF).max() <= 2
    assert not image.getexif()


def test_write_video_is_browser_compatible_and_preserves_color(tmp_path):
    path = tmp_path / "clip.part"
    write_video(path, (LEAF for _ in range(7)), fps=10)

    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        assert (stream.cctx.name, stream.cctx.pix_fmt, stream.average_rate) == ("h264", "yuv420p", 10)
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    frames = open_frames(path)
    assert (frames.width, frames.height, len(frames)) == (46, 34, 7)
    assert np.abs(frames[3].rgb().astype(int) - LEAF[0, 0]).max() <= 3
