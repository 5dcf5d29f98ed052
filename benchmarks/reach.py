"""The time that stumpwise takes to reach the test loss of each peer at that peer's defaults.

Equal rounds are not equal work: with many classes a peer fits a tree for each class in a round.
Here we get as many rounds as it takes. They are chosen on the test rows, as if by perfect early
stopping, and a new fit of that many rounds is then timed and its loss checked.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.contenders import Settings, estimator_of
from benchmarks.measure import Measurement, loss_of, measure_apart
from benchmarks.workloads import Workload

#: The rounds of the first trial fit are doubled up to the last, unless the test loss has turned.
FIRST_ROUNDS, LAST_ROUNDS = 125, 2_000
#: A fit is calibrated for its own rounds, so it may just miss. The next gets this many times more.
RETRY_FACTOR = 1.1
#: A fit is repeated up to this many times or for this many seconds, and its best time counts.
REPEATS, ENOUGH_SECONDS = 3, 0.5
HEADING = (
    "| Table | Peer | Its test loss | Its fit (s) | Our rounds | Our fit (s) | Ratio |\n"
    f"|{'---|' * 7}"
)


@dataclass
class Reach:
    table: str
    peer: str
    theirs: Measurement
    #: None if no fit of ours reached their loss.
    ours: Measurement | None
    #: The least test loss of any of our rounds.
    least_loss: float

    def __str__(self) -> str:
        cells = [self.table, self.peer, f"{self.theirs.loss:.5g}", f"{self.theirs.fit_seconds:.3g}"]
        if self.ours is None:
            cells += [f"**not reached** ({self.least_loss:.5g})", "", ""]
        else:
            ratio = self.theirs.fit_seconds / self.ours.fit_seconds
            cells += [f"{self.ours.rounds:,}", f"{self.ours.fit_seconds:.3g}", f"{ratio:.1f}x"]
        return f"| {' | '.join(cells)} |"


def losses_by_round(workload: Workload, settings: Settings, wanted: float) -> list[float]:
    """Our test loss after each round, of a fit that is long enough to reach `wanted` if any is."""
    rounds = FIRST_ROUNDS
    while True:
        model = estimator_of("stumpwise", replace(settings, rounds=rounds), workload)
        if not workload.regression:
            # The temperature of the last round would make the earlier ones look far worse.
            model.set_params(calibration="none")
        model.fit(workload.X, workload.y)
        stages = model.staged_predict if workload.regression else model.staged_predict_proba
        losses = [loss_of(model, workload, stage) for stage in stages(workload.X_test)]
        has_turned = losses.index(min(losses)) < rounds / 2
        if min(losses) <= wanted or has_turned or rounds >= LAST_ROUNDS:
            return losses
        rounds *= 2


def shortest_fit(
    path: Path, settings: Settings, losses: list[float], wanted: float
) -> Measurement | None:
    least_rounds = 1
    for rounds, loss in enumerate(losses, 1):
        if rounds >= least_rounds and loss <= wanted:
            own = replace(settings, rounds=rounds)
            result = measure_apart("stumpwise", path, own, REPEATS, ENOUGH_SECONDS)
            if result.loss <= wanted:
                return result
            least_rounds = math.ceil(RETRY_FACTOR * rounds)
    return None


def reaches(
    workload: Workload, path: Path, settings: Settings, peers: Iterable[str]
) -> Iterator[Reach]:
    """`path` holds the saved workload. The rounds in `settings` are ignored."""
    at_defaults = replace(settings, are_defaults=True)
    theirs = {
        name: measure_apart(name, path, at_defaults, REPEATS, ENOUGH_SECONDS) for name in peers
    }
    losses = losses_by_round(workload, settings, min(result.loss for result in theirs.values()))
    for name, result in theirs.items():
        ours = shortest_fit(path, settings, losses, result.loss)
        yield Reach(workload.name, name, result, ours, min(losses))
