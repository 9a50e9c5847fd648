"""The columns of a Parquet file, through pyarrow."""

import io
from datetime import time
from typing import Any

from ledger.files import limits
from ledger.files.sheet import Sheet
from ledger.kernel.errors import InputError

_BYTES_PER_VALUE = 8  # at the least, once it is in a list


def read(raw: bytes, name: str) -> Sheet:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise InputError(
            f'{name} is a Parquet file, which needs pyarrow. Install the extra: pip install ".[parquet]". '
            "In Python, a pandas data frame will do too."
        ) from None
    try:
        metadata = parquet.read_metadata(io.BytesIO(raw))
        limits.check_columns(name, metadata.num_columns)
        limits.check_inflation(name, len(raw), _inflated_size(metadata))
        # As dictionaries, so that a long string that many rows repeat is held once.
        paths = [column.path for column in metadata.schema]
        table = parquet.ParquetFile(io.BytesIO(raw), read_dictionary=paths).read(use_threads=False)
        sheet = Sheet(name, _range_indexes(table), list(range(1, table.num_rows + 1)), has_header=True)
        for title, column in zip(table.column_names, table.columns, strict=True):
            cells = [cell for chunk in column.chunks for cell in _cells(chunk)]
            limits.check_column_size(name, title, sum(len(cell) for cell in cells if type(cell) is str))
            sheet.add_column(title, _midnights_as_dates(cells) if pyarrow.types.is_timestamp(column.type) else cells)
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
        raise InputError(f"{name} is not a readable Parquet file ({error}). Get it again, or as CSV.") from None
    return sheet


def _inflated_size(metadata: Any) -> int:
    size = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            size += column.total_uncompressed_size + _BYTES_PER_VALUE * column.num_values
    return size


def _range_indexes(table: Any) -> dict[str, list[Any]]:
    """Return the named indexes that pandas has stored as a range and not as a column, such as the ids 1, 2, 3."""
    columns = {}
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] is not None:
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == table.num_rows:
                columns[str(index["name"])] = list(numbers)
    return columns


def _cells(chunk: Any) -> list[Any]:
    """Return the values with the types that JSON would give them, apart from dates and times."""
    import pyarrow
    from pyarrow import types

    if types.is_dictionary(chunk.type):
        values = _cells(chunk.dictionary)
        return [None if at is None else values[at] for at in chunk.indices.to_pylist()]
    if types.is_decimal(chunk.type) and chunk.type.scale == 0:
        return [None if cell is None else int(cell) for cell in chunk.to_pylist()]
    if types.is_float32(chunk.type) or types.is_decimal(chunk.type):
        # By way of its digits, so that 0.1 in single precision is 0.1, and not 0.10000000149.
        chunk = chunk.cast(pyarrow.string()).cast(pyarrow.float64())
    elif types.is_timestamp(chunk.type):
        chunk = chunk.cast(pyarrow.timestamp("us", chunk.type.tz), safe=False)  # Python has no nanoseconds
    elif types.is_binary(chunk.type):
        return [None if cell is None else cell.decode(errors="replace") for cell in chunk.to_pylist()]
    return list(chunk.to_pylist(maps_as_pydicts="strict"))


def _midnights_as_dates(moments: list[Any]) -> list[Any]:
    """Return dates if every value is a midnight with no zone. pandas has no date type, and does so for CSV too."""
    if all(moment is None or (moment.tzinfo is None and moment.time() == time()) for moment in moments):
        return [None if moment is None else moment.date() for moment in moments]
    return moments
