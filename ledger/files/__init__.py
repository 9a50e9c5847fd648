"""Reading users' files of cases, outcomes, predictions and documents, however they were saved.

A file passes through three stages:

1. `file_types` picks a parser (`delimited`, `json_rows`, `workbook` or `parquet`), which gives a `Sheet` of raw cells.
2. `table` applies --map, --set and the filters, and keeps track of invalid rows.
3. `cases`, `outcomes`, `predictions` or `corpus` parses the fields of its kind of file, with `dates` and `cleanup`.
   `reports` has the fields of a prediction that say how it came about.
"""
