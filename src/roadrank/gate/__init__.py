"""Whether a challenger becomes the champion.

The incumbent is the model that is served now: the champion, or else the shipped model.

1. `held_out` chooses the results on which the two models can be compared fairly.
2. `rankings` has both models rank them, and `serving` tries the challenger over gRPC.
3. `checks` holds those measurements against the `thresholds`.
4. `promotion` runs these steps, records the `verdict`, and changes the champion.
"""
