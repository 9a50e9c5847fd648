"""A whole backtest on NOAA's daily weather for Seattle, 2012 to 2015 (public domain, via vega_datasets)."""
