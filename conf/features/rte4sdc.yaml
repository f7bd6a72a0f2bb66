_target_: roadrank.features.published.OwnSegments
max_points: 512
