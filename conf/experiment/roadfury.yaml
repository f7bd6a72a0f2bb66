# @package _global_
# RoadFury's published network and training, but the batch size and schedule are ours.
# Its optional focal loss is loss=focal.
defaults:
  - override /features: roadfury
  - override /model: transformer
model:
  width: 128
  layers: 4
  heads: 8
  feed_forward: 512
  positions: learned
  pooling: class_token
trainer:
  max_epochs: 75
  batch_size: 32
  learning_rate: 5e-4
  weight_decay: 1e-3
  schedule: cosine
  average_from_epoch: 50
