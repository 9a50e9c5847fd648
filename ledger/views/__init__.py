"""What is shown of a ledger: tables, exports, comparisons, sentences and the report. No verdict rests on them."""
