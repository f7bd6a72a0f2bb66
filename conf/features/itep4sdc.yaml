_target_: roadrank.features.published.Segments
