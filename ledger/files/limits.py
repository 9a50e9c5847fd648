"""How much a file may hold. A few kilobytes can stand for gigabytes, so each limit is checked before that is spent."""

from ledger.kernel.errors import InputError

MIB = 1024 * 1024
MAX_ROW = 64 * MIB
_MAX_INFLATED = 2048 * MIB
_MAX_INFLATION = 200  # times the file's own size. Real exports reach about 30
_ANY_INFLATION_UP_TO = 128 * MIB
_MAX_CELLS_PER_VALUE = 100
_ANY_SPARSENESS_UP_TO = 10_000_000  # cells


def row_too_large(place: str) -> InputError:
    return InputError(f"{place}: a row takes more than the limit of {MAX_ROW // MIB} MiB. Shorten or remove it.")


def require_modest_inflation(name: str, packed: int, inflated: int) -> None:
    """Both sizes are in bytes."""
    limit = min(_MAX_INFLATED, max(_ANY_INFLATION_UP_TO, _MAX_INFLATION * packed))
    if inflated > limit:
        raise InputError(
            f"{name} inflates to more than {limit // MIB:,} MiB, which is the limit for a file of its size. "
            "If it really holds that much, give it as plain CSV or JSON."
        )


def require_modest_column(name: str, title: str, characters: int) -> None:
    """Parquet stores a text once, however many rows repeat it."""
    if characters > _MAX_INFLATED:
        raise InputError(f'{name}: the column "{title}" has over {_MAX_INFLATED // MIB:,} MiB of text. Leave it out.')


def require_few_gaps(name: str, *, rows: int, columns: int, values: int) -> None:
    """An empty cell of a table takes memory, though it takes no room in a workbook or in JSON."""
    if rows * columns > max(_ANY_SPARSENESS_UP_TO, _MAX_CELLS_PER_VALUE * values):
        raise InputError(
            f"{name} has {rows:,} rows and {columns:,} columns, with a value in under one cell of "
            f"{_MAX_CELLS_PER_VALUE}. Remove the stray columns."
        )
