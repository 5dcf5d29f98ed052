"""Points users of old tutorials from `base_estimator` to `estimator`."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import ParamSpec

P = ParamSpec("P")


def check_names(names: Iterable[str]) -> None:
    for name in names:
        if name.partition("__")[0] == "base_estimator":
            raise TypeError(f"{name}= has been renamed: write {name.removeprefix('base_')}=")


def checks_names(init: Callable[P, None]) -> Callable[P, None]:
    """Checks keywords while leaving the signature as scikit-learn needs to see it."""

    @wraps(init)
    def checked(*args: P.args, **kwargs: P.kwargs) -> None:
        check_names(kwargs)
        init(*args, **kwargs)

    return checked
