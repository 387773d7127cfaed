import os
import subprocess
import sys
import zipfile
from pathlib import Path

import av
import numpy as np
import pytest

from plantweb.errors import InputError
from plantweb.media import open_frames
from plantweb.media.encoding import encode_jpeg
from plantweb.media.hashing import compute_content_hash


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"my notes\n" * 50, "not a recording"),
        (b"ffconcat version 1.0\nfile real.mp4\n", "not a recording"),
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.mp4\n#EXT-X-ENDLIST\n", "not a recording"),
        (b"PK\x03\x04 and no more", "cut short"),
        (b"\0\0\0\x10moov" + b"\xff" * 8, "damaged|no video"),
    ],
)
def test_open_frames_rejects_other_content_and_names_cause(content, cause, tmp_path, encode_video, generate_images):
    encode_video(tmp_path / "real.mp4", generate_images(3))
    (tmp_path / "clip.mp4").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        open_frames(tmp_path / "clip.mp4")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("index-last.mp4", {}),
        ("index-first.mp4", {"movflags": "faststart"}),
        ("fragments.mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("clip.mkv", {}),
        ("clip.webm", {"codec": "libvpx"}),
        ("live.webm", {"codec": "libvpx", "live": "1"}),
        ("clip.avi", {"codec": "mpeg4"}),
        ("clip.gif", {"codec": "gif", "pix_fmt": "rgb8"}),
    ],
)
def test_open_frames_rejects_truncated_video(name, settings, tmp_path, encode_video, generate_images):
    path = encode_video(tmp_path / name, generate_images(30), **settings)
    data = path.read_bytes()
    for length in (20, len(data) // 2, len(data) * 95 // 100):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match="cut short"):
            open_frames(path)


def test_open_frames_accepts_vendor_trailer(tmp_path, encode_video, generate_images):
    path = encode_video(tmp_path / "clip.mp4", generate_images(3))
    path.write_bytes(path.read_bytes() + b"some maker's own notes")
    assert len(open_frames(path)) == 3


def test_open_frames_rejects_audio_only_file(tmp_path):
    with av.open(str(tmp_path / "voice.mp4"), "w") as container:
        stream = container.add_stream("aac", rate=8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 2048), np.float32), format="fltp", layout="mono")
        silence.sample_rate = 8000
        container.mux(stream.encode(silence) + stream.encode(None))
    with pytest.raises(InputError, match="no video"):
        open_frames(tmp_path / "voice.mp4")


def test_open_frames_rejects_missing_path_and_input_without_images(tmp_path):
    with pytest.raises(InputError, match="no file or folder"):
        open_frames(tmp_path / "missing.mp4")
    with pytest.raises(InputError, match="folder has no"):
        open_frames(tmp_path)
    with zipfile.ZipFile(tmp_path / "notes.zip", "w") as archive:
        archive.writestr("notes.txt", "hello")
    with pytest.raises(InputError, match="ZIP has no"):
        open_frames(tmp_path / "notes.zip")


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no colon in a name")
@pytest.mark.parametrize("name", ["day1:plant.mp4", "größe 100%d.jpg", "plant%03d.mp4", "no suffix"])
def test_open_frames_accepts_any_file_name(name, tmp_path, encode_video, generate_images, monkeypatch):
    encode_video(tmp_path / "clip.mp4", generate_images(3)).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert len(open_frames(Path(name))) == 3


@pytest.mark.parametrize(
    "settings", [(".mp4",), (".mov",), (".mkv",), (".avi", "mpeg4")], ids=lambda settings: settings[0]
)
def test_open_frames_accepts_metadata_that_is_not_utf8(settings, tmp_path, encode_video, generate_images):
    def set_titles(stream):
        stream.container.metadata["title"] = stream.metadata["title"] = stream.metadata["handler_name"] = "Grosse"

    path = encode_video(tmp_path / f"clip{settings[0]}", generate_images(3), *settings[1:], prepare=set_titles)
    content = path.read_bytes()
    assert content.count(b"Grosse") >= 2
    path.write_bytes(content.replace(b"Grosse", "Größe!".encode("latin-1")))
    assert [frame.index for frame in open_frames(path)] == [0, 1, 2]


def test_directory_hash_depends_only_on_images_and_their_names(tmp_path, generate_images):
    first, second = map(encode_jpeg, generate_images(2))
    (tmp_path / "1.jpg").write_bytes(first)
    hashes = [compute_content_hash(tmp_path)]
    (tmp_path / ".DS_Store").write_bytes(b"clutter")
    assert compute_content_hash(tmp_path) == hashes[0]
    (tmp_path / "1.jpg").write_bytes(second)
    hashes.append(compute_content_hash(tmp_path))
    (tmp_path / "1.jpg").rename(tmp_path / "2.jpg")
    assert len({*hashes, compute_content_hash(tmp_path)}) == 3


def test_import_loads_no_image_library():
    code = (
        "import sys; from plantweb.media import open_frames;"
        "print({'PIL', 'tifffile', 'pillow_heif', 'natsort'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
