# Set by judgement, to be small enough to serve quickly: 17,000 weights, with which each step sees
# 68 m of road on either side. The pre-trained weights need this shape.
_target_: roadrank.networks.hazard.HazardNetwork
width: 32
dilations: [1, 2, 4, 8, 1]
