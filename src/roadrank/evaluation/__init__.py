"""Metrics, significance tests, and one engine that `evaluate` and `compare` both use.

`evaluator` makes a plan from the competition's `procedure`, and `comparison` makes one from a
user's design in `designs`. The `engine` runs either plan on the `tools`, `scoring` turns their
orders into figures, and `findings` says what those figures show.
"""
