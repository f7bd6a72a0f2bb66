_target_: roadrank.features.published.OwnSegments
max_points: 512  # our limit, by judgement, since attention costs the square of the length
