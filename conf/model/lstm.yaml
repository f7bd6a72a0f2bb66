# The size of ITEP4SDC's released model.
_target_: roadrank.networks.lstm.Lstm
cells: 220
bidirectional: true
