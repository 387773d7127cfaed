"""The tasks of a pool, and the order in which they start: round-robin by owner, whatever their kind."""

from bisect import insort
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

from plantweb.model.tracks import ProgressCallback
from plantweb.workers.process import CallCanceledError, WorkerProcess


@dataclass(eq=False, kw_only=True)
class Task:
    """A claim on one of a pool's processes, for any number of calls."""

    owner: str = ""
    priority: int = 0  # among one owner's tasks, lower values start first
    affinity_key: str | None = None  # prefers the process that last had this key, such as one with the same file open
    process: WorkerProcess | None = field(default=None, init=False)  # assigned by the pool when the task starts
    is_canceled: bool = field(default=False, init=False)

    def call[T](
        self,
        function: Callable[..., T],
        *arguments: object,
        progress: ProgressCallback | None = None,
        should_continue: Callable[[], bool] = lambda: True,
    ) -> T:
        """Run `WorkerProcess.call` on the assigned process, and stop it if the task is canceled."""
        assert self.process
        if self.is_canceled or not should_continue():
            raise CallCanceledError
        return self.process.call(
            function, *arguments, progress=progress, should_continue=lambda: not self.is_canceled and should_continue()
        )


class TaskQueue:
    """The waiting tasks. An owner's next task goes to the back when their previous one starts. Not thread-safe."""

    def __init__(self) -> None:
        self._tasks_by_owner: dict[str, list[Task]] = {}  # in the order of the owners' turns; no list is empty

    def __iter__(self) -> Iterator[Task]:
        """Yield the tasks in the order in which they will start, if no other is added."""
        for round_tasks in zip_longest(*self._tasks_by_owner.values()):
            yield from filter(None, round_tasks)

    def add(self, task: Task) -> None:
        """Queue `task` behind its owner's other tasks of the same or a lower `priority` value."""
        insort(self._tasks_by_owner.setdefault(task.owner, []), task, key=lambda queued: queued.priority)

    def remove(self, task: Task, *, end_turn: bool = False) -> bool:
        """Remove `task`, and return whether it was queued. `end_turn` moves its owner to the back."""
        owner_tasks = self._tasks_by_owner.get(task.owner, [])
        if task not in owner_tasks:
            return False
        owner_tasks.remove(task)
        if end_turn or not owner_tasks:
            del self._tasks_by_owner[task.owner]
        if owner_tasks:
            self._tasks_by_owner[task.owner] = owner_tasks
        return True
