"""What `verbose` prints while a fit goes on."""

import time
from collections.abc import Callable

#: A round's error and vote and, under gbm, its training loss and out-of-bag improvement.
RoundFigures = tuple[float, float, float | None, float | None]
#: Takes the rounds done, the rounds in all, and the figures of each new round.
ProgressCallback = Callable[[int, int, list[RoundFigures]], object]


def print_rounds(done: int, total: int, rounds: list[RoundFigures]) -> None:
    for number, (error, vote, _, _) in enumerate(rounds, done - len(rounds) + 1):
        print(f"round {number}/{total}: error {error:.6f}, vote {vote:.6f}", flush=True)


class LossTable:
    """Prints the table of scikit-learn's gradient boosting, which programs may parse.

    Unless `lists_all`, it lists rounds 1 to 10, then every tenth up to 100, and so on. It leaves
    out the `old_rounds` of a warm start.
    """

    def __init__(self, lists_all: bool, has_out_of_bag: bool, old_rounds: int) -> None:
        self._lists_all, self._has_out_of_bag = lists_all, has_out_of_bag
        self._old_rounds = old_rounds
        self._start = time.monotonic()

    def __call__(self, done: int, total: int, rounds: list[RoundFigures]) -> None:
        for number, (_, _, loss, improvement) in enumerate(rounds, done - len(rounds) + 1):
            new = number - self._old_rounds
            if new == 1:
                self._print("Iter", "Train Loss", "OOB Improve", "Remaining Time")
            if new > 0 and (self._lists_all or not str(new)[1:].strip("0")):
                pace = (time.monotonic() - self._start) / (done - self._old_rounds)
                seconds = pace * (total - number)
                left = f"{seconds / 60:.2f}m" if seconds > 60 else f"{seconds:.2f}s"
                self._print(str(number), f"{loss:.4f}", f"{improvement or 0:.4f}", left)

    def _print(self, number: str, loss: str, improvement: str, left: str) -> None:
        cells = [loss, improvement, left] if self._has_out_of_bag else [loss, left]
        print(number.rjust(10), *(cell.rjust(16) for cell in cells), flush=True)
