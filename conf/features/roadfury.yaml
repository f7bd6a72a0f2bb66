_target_: roadrank.features.published.TenChannels
