# RTE4SDC's published shape. The dropout is the default of torch's Transformer layers.
_target_: roadrank.networks.transformer.Transformer
width: 64
layers: 3
heads: 4
feed_forward: 256
dropout: 0.1
positions: sinusoidal  # or learned
pooling: mean  # or class_token
standardise: true
