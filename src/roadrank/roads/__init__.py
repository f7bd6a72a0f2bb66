"""Tests as arrays: geometry, identity, splits, file readers and the Parquet store."""
