"""Limits on what a file may hold. A few kilobytes can expand to gigabytes, so each is checked before that happens."""

from ledger.kernel.errors import InputError

MIB = 1024 * 1024
MAX_ROW = 64 * MIB
MAX_COLUMNS = 20_000  # a spreadsheet has 16,384
_MAX_INFLATED = 2048 * MIB
_MAX_INFLATION = 200  # times the file's own size. Real exports reach about 30
_ANY_INFLATION_UP_TO = 128 * MIB
_MAX_CELLS_PER_VALUE = 100
_ANY_SPARSENESS_UP_TO = 10_000_000  # cells that are kept


def row_too_large(place: str) -> InputError:
    return InputError(f"{place}: a row takes more than the limit of {MAX_ROW // MIB} MiB. Shorten or remove it.")


def check_columns(place: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{place} has more than the limit of {MAX_COLUMNS:,} columns. Remove those of no use.")


def check_inflation(name: str, compressed: int, inflated: int) -> None:
    """Raise InputError if a file grows too much when it is decompressed. Both sizes are in bytes."""
    limit = min(_MAX_INFLATED, max(_ANY_INFLATION_UP_TO, _MAX_INFLATION * compressed))
    if inflated > limit:
        raise InputError(
            f"{name} inflates to more than {limit // MIB:,} MiB, which is the limit for a file of its size. "
            "If it really holds that much, give it as plain CSV or JSON."
        )


def check_column_size(name: str, title: str, characters: int) -> None:
    """Raise InputError if a column has too much text. Parquet stores a string once, however many rows repeat it."""
    if characters > _MAX_INFLATED:
        raise InputError(f'{name}: the column "{title}" has over {_MAX_INFLATED // MIB:,} MiB of text. Leave it out.')


def check_sparseness(name: str, *, rows: int, columns: int, values: int) -> None:
    """Raise InputError if a large table is nearly all empty cells, which take memory but no room in the file."""
    if rows * columns > max(_ANY_SPARSENESS_UP_TO, _MAX_CELLS_PER_VALUE * values):
        raise InputError(
            f"{name} has {rows:,} rows and {columns:,} columns, with a value in under one cell of "
            f"{_MAX_CELLS_PER_VALUE}. Remove the stray columns."
        )
