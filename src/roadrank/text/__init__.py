"""Text as users write and read it: times, counts, and escaping for each kind of output."""
