_target_: roadrank.networks.lstm.Lstm
cells: 220
bidirectional: true
