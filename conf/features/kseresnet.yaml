_target_: roadrank.features.published.Differences
