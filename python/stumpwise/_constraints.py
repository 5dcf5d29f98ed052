"""Spells `monotonic_cst` and `interaction_cst` as the engine takes them.

The engine knows no order of categories but a list of their names in `monotonic_cst`. So a 1 or -1
for a column of an ordered type becomes that list, which the model file then keeps.
"""

from collections.abc import Iterable, Mapping, Set
from typing import Any

from stumpwise._columns import category_name, to_python_scalar
from stumpwise._engine import columns_to_read

# What Dask gives as the one category of a column whose categories it has not computed.
_UNKNOWN_TO_DASK = "__UNKNOWN_CATEGORIES__"


def spell_constraints(params: dict[str, Any]) -> None:
    """Replaces sets, arrays and NumPy's scalars, and gives every name as text."""
    monotonic, groups = params.get("monotonic_cst"), params.get("interaction_cst")
    if isinstance(monotonic, Mapping):
        params["monotonic_cst"] = {str(name): _monotonic(own) for name, own in monotonic.items()}
    elif isinstance(monotonic, list):
        params["monotonic_cst"] = list(map(_monotonic, monotonic))
    if isinstance(groups, list):
        params["interaction_cst"] = list(map(_group, groups))


def spell_category_orders(params: dict[str, Any], X: Any) -> None:
    """Lists the categories of each constrained column of X that has an ordered type."""
    given = params.get("monotonic_cst")
    if not isinstance(given, dict | list):
        return
    spelled = params["monotonic_cst"] = given.copy()
    orders = _category_orders(X)
    for position, at in enumerate(columns_to_read([name for name, _ in orders], None)):
        name, order = orders[at]
        key: Any = position
        if isinstance(given, dict):
            key = name if name in given else str(position)
        is_given = key in given if isinstance(given, dict) else key < len(given)
        if order and is_given and given[key] in (1, -1):
            spelled[key] = list(map(category_name, order))[:: given[key]]


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _monotonic(value: Any) -> Any:
    # A set has no order, and is the engine's to refuse.
    if isinstance(value, Set):
        return repr(value)
    if _is_collection(value):
        return [category_name(category) for category in value]
    value = to_python_scalar(value)
    return int(value) if value in (-1, 0, 1) else value


def _group(group: Any) -> Any:
    if not _is_collection(group):
        return group
    columns = list(map(to_python_scalar, group))
    # A set's order may differ between runs, and the model file must not.
    return sorted(columns, key=str) if isinstance(group, Set) else columns


def _category_orders(X: Any) -> list[tuple[str, list[Any]]]:
    """Each column's name, with its categories if they are ordered."""
    library = type(X).__module__.partition(".")[0]
    if library == "pyarrow":
        columns = zip(X.column_names, X.columns, strict=True)
        return [(name, _arrow_order(column)) for name, column in columns]
    if library == "polars":
        return [
            (name, list(dtype.categories) if type(dtype).__name__ == "Enum" else [])
            for name, dtype in X.schema.items()
        ]
    dtypes = X.dtypes.items() if hasattr(X, "columns") and hasattr(X, "dtypes") else ()
    return [(str(name), _pandas_order(dtype)) for name, dtype in dtypes]


def _arrow_order(column: Any) -> list[Any]:
    if not getattr(column.type, "ordered", False):
        return []
    whole = column.combine_chunks() if hasattr(column, "chunks") else column
    return whole.dictionary.to_pylist()


def _pandas_order(dtype: Any) -> list[Any]:
    order = dtype.categories.tolist() if getattr(dtype, "ordered", False) else []
    return [] if _UNKNOWN_TO_DASK in order else order
