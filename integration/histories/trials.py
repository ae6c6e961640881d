"""Plays histories in fresh places, and explains one that fails."""

import shutil
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from histories.history import History, Violation
from histories.place import Place
from histories.play import play
from histories.processes import Writers


class Trials:
    def __init__(
        self, scratch: Path, place_in: Callable[[Path], Place] = lambda home: Place(f"{home}/db")
    ) -> None:
        self._scratch, self._place_in = scratch, place_in
        self._writers = Writers()
        self._count = 0
        self.tally = Counter[str]()

    def close(self) -> None:
        self._writers.close()

    def run(self, history: History, counts: bool = True) -> Violation | None:
        """The table and the logs of a failure that counts stay in the scratch folder."""
        self._count += 1
        home = self._scratch / f"seed-{history.seed}-{self._count}"
        home.mkdir()
        found = None
        try:
            tally = self.tally if counts else Counter()
            play(history, self._writers, self._place_in(home), home, tally)
        except Violation as violation:
            found = violation
        if not (found and counts):
            shutil.rmtree(home)
        return found

    def control(self, history: History) -> Violation | None:
        """Plays the writers alone. What goes wrong then is none of our doing."""
        return self.run(replace(history, setting=replace(history.setting, daemons=0)), counts=False)

    def explain(self, history: History, violation: Violation, seconds: float) -> str:
        """Shortens the history for about that long."""
        alone = self.control(history)
        is_theirs = alone is not None and alone.promise == violation.promise

        def fails(candidate: History) -> bool:
            again = self.control(candidate) if is_theirs else self.run(candidate, counts=False)
            return again is not None and again.promise == violation.promise

        short = shorten(history, fails, seconds)
        return (
            f"seed {history.seed}: {violation}\n"
            f"Without lancekeeper: {alone or 'no fault'}\n"
            f"Shortened from {len(history.steps)} steps to {len(short.steps)}; "
            f"save these lines and pass the file to --replay:\n{short}"
        )


def shorten(history: History, fails: Callable[[History], bool], seconds: float) -> History:
    """Takes out ever smaller runs of steps, last first. A race that hides only keeps more in."""
    deadline = time.monotonic() + seconds
    size = max(1, len(history.steps) // 2)
    while size:
        before = len(history.steps)
        for end in range(before, 0, -size):
            if time.monotonic() > deadline:
                return history
            steps = history.steps[: max(0, end - size)] + history.steps[end:]
            if fails(candidate := replace(history, steps=steps)):
                history = candidate
        if size > 1 or len(history.steps) == before:
            size //= 2
    return history
