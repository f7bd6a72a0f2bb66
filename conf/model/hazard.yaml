_target_: roadrank.networks.hazard.HazardNetwork
width: 32
dilations: [1, 2, 4, 8, 1]
