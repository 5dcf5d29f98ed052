"""The display that `verbose` turns on: a bar in a terminal or a notebook."""

import sys

from tqdm.auto import tqdm

from stumpwise._verbose import ProgressCallback, RoundFigures
from stumpwise.dask._actors import ClusterStats


class ProgressBar:
    """Shows the stage, the rounds, the time left and the workers, under each round's own line."""

    def __init__(self, print_rounds: ProgressCallback | None, rounds: int) -> None:
        self.stats = ClusterStats()
        self._print_rounds = print_rounds
        self._bar = tqdm(total=rounds, unit="round", disable=print_rounds is None)

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def stage(self, name: str) -> None:
        self._bar.set_description(name)

    def __call__(self, done: int, total: int, rounds: list[RoundFigures]) -> None:
        if self._print_rounds is None:
            return
        with self._bar.external_write_mode(sys.stdout):
            self._print_rounds(done, total, rounds)
        self._bar.set_description("boosting" if rounds else "calibrating", refresh=False)
        self._bar.set_postfix(workers=self.stats.workers, lost=self.stats.recoveries, refresh=False)
        self._bar.update(len(rounds))
