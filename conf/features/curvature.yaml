_target_: roadrank.features.curvature.Curvature
# Set by judgement: about a car's length and a lane's width. The pre-trained weights need this step.
step_m: 4.0
# Reads sparse points as the smooth road through them, and marks corners that no car can follow.
smooth: true
