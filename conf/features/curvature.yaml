_target_: roadrank.features.curvature.Curvature
step_m: 4.0
smooth: true  # reads sparse points as the smooth road through them, and marks corners that no car can follow
