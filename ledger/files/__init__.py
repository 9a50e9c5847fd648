"""Reading users' files of cases, outcomes, predictions and documents, however they were saved.

A file passes through three stages:

1. `file_types` picks a parser (`delimited`, `json_rows`, `workbook` or `parquet`), which gives a `Sheet` of raw cells.
   `loading` gathers its batches, and stops at an early error.
2. `table` applies --map, --set and the `filters`, and keeps track of `invalid_rows`.
3. `cases`, `outcomes`, `predictions`, `series` or `corpus` parses the fields of its kind of file, with `dates` and
   `cleanup`. `aggregation` makes one prediction from a case's forecasts, and `reports` has the fields that say how it
   came about.
"""
