"""One reader for each format.

A reader is a function `read(path, data)` that lists results. For a malformed file it raises a
ValueError that names the place, and for a sound file of something else `values.NotTests`.
"""
