"""Whether a challenger becomes the champion.

`roads` chooses the roads, `evidence` gathers what both models make of them, `checks` holds that against the
`thresholds`, and `promotion` decides and acts.
"""
