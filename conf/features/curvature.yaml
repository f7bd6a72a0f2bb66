_target_: roadrank.features.curvature.Curvature
step_m: 4.0
