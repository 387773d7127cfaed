import random
import zipfile
from concurrent.futures import ThreadPoolExecutor

from plantweb.files.zip_archive import open_zip


def test_open_zip_supports_concurrent_reads(tmp_path):
    """The decoder threads share one ZipFile."""
    contents = {f"{number}.jpg": random.Random(number).randbytes(20_000) for number in range(100)}
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        for name, content in contents.items():
            with archive.open(name, "w", force_zip64=True) as file:  # for an extra field, as most programs write
                file.write(content)
    with open_zip(tmp_path / "photos.zip") as archive, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(archive.read, [*contents] * 10)) == [*contents.values()] * 10
