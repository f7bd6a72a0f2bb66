"""Results and their conditions: readers, data sets, the record, and which results count."""
