import pickle
import shutil

import pytest

from plantweb.batch import runner
from plantweb.batch.executor import execute_pickled_task
from plantweb.batch.local_executor import LocalExecutor
from plantweb.batch.tasks import measure_batch_recording, search_batch_scale
from plantweb.media.encoding import write_video
from plantweb.synthetic.shoots.scene import ShootScene, SyntheticPlant

FRAME_COUNT = 12


@pytest.fixture(scope="session")
def clip_directory(tmp_path_factory):
    """A directory with three tiny clips of two shoots, and a manifest that marks their tips for the KLT tracker."""
    directory, lines = tmp_path_factory.mktemp("drawn"), ["recording,kind,method,x_px,y_px,genotype,mm_per_px,interval"]
    for clip_index, name in enumerate("abc"):
        plants = (
            SyntheticPlant(240 + 380j, seed=3, period=70 + 10 * clip_index),
            SyntheticPlant(470 + 380j, length=165, seed=11, period=90),
        )
        scene = ShootScene(plants, zoom=0.5)
        write_video(directory / f"{name}.mp4", [scene.render_frame(frame) for frame in range(FRAME_COUNT)])
        for plant_index, genotype in enumerate(["Col-0", "pgm"]):
            tip = scene.compute_tip(plant_index, 0)
            lines.append(f"{name}.mp4,shoots,klt,{tip.real:.1f},{tip.imag:.1f},{genotype},0.5,2min")
    (directory / "plan.csv").write_text("\n".join(lines) + "\n")
    return directory


@pytest.fixture
def manifest_path(clip_directory, tmp_path, monkeypatch):
    """The manifest in a copy of the clips at "in", with `tmp_path` as the working directory."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(clip_directory, tmp_path / "in") / "plan.csv"


@pytest.fixture
def executed_tasks(monkeypatch):
    """Run a batch's tasks in this process, which saves a worker's start-up, and list those that inspect or track."""
    executed_tasks = []

    class InProcessExecutor(LocalExecutor):
        def has_capacity(self, running_count):
            return not running_count

        def execute_task(self, pickled_task, stall_timeout_s):
            task = pickle.loads(pickled_task)
            if task.func not in (measure_batch_recording, search_batch_scale):
                executed_tasks.append((task.func.__name__, task.args[0].name))
            return execute_pickled_task(pickled_task, lambda done, total: None)

    monkeypatch.setattr(runner, "LocalExecutor", InProcessExecutor)
    return executed_tasks
