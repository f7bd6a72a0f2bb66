"""One reader for each format: `read(path, data)` gives records, and raises ValueError, with the place, on a fault."""
