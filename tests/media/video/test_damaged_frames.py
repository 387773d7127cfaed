import av
import numpy as np
import pytest

from plantweb.media.unreadable import TolerantFrames
from plantweb.media.video.packet_index import MAX_DECODER_DELAY_FRAMES

FRAME_COUNT, GOP_LENGTH = 24, 8
X264 = f"keyint={GOP_LENGTH}:b-adapt=0:scenecut=0:bframes="
ENCODER_SETTINGS = {
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"g": str(GOP_LENGTH)}},
    "p-frames.mp4": {"options": {"x264-params": X264 + "0"}},
    "b-frames.mp4": {"options": {"x264-params": X264 + "2"}},
    "b-frames.avi": {"options": {"x264-params": X264 + "2"}},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": f"keyint={GOP_LENGTH}:open-gop=0:scenecut=0"}},
}


@pytest.mark.parametrize("name", ENCODER_SETTINGS)
@pytest.mark.parametrize("packet_index", [0, 8, 11, FRAME_COUNT - 1])
def test_damage_is_confined_and_flagged(name, packet_index, tmp_path, encode_video, generate_images, open_video):
    path = encode_video(tmp_path / name, generate_images(FRAME_COUNT), **ENCODER_SETTINGS[name])
    expected = [frame.rgb() for frame in open_video(path)]
    with av.open(str(path)) as container:
        position, packet = [(packet.pos, bytes(packet)) for packet in container.demux()][packet_index]
    data = path.read_bytes()
    # These AVI files have their parameter sets in the first packet.
    retained_bytes = len(packet) - 300 if packet_index == 0 and name in ("mpeg4.avi", "b-frames.avi") else 0
    offset = data.index(packet, position)
    path.write_bytes(data[: offset + retained_bytes].ljust(offset + len(packet), b"\0") + data[offset + len(packet) :])

    frames, directly = TolerantFrames(open_video(path)), TolerantFrames(open_video(path))
    images = [frame.rgb() for frame in frames]

    assert len(images) == FRAME_COUNT
    damaged = frames.unreadable_indices | frames.corrupt_indices
    assert frames.unreadable_indices
    gop_start = packet_index // GOP_LENGTH * GOP_LENGTH
    reordered_count = MAX_DECODER_DELAY_FRAMES if name.startswith("b-frames") else 0
    assert damaged <= set(range(gop_start - reordered_count, gop_start + GOP_LENGTH))
    assert name != "mjpeg.avi" or damaged == {packet_index}
    for view in (frames, directly):
        for index in reversed(range(FRAME_COUNT)):
            image = images[index] if view is frames else view[index].rgb()
            assert index in view.unreadable_indices | view.corrupt_indices or np.array_equal(image, expected[index])
