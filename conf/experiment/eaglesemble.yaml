# @package _global_
# EagleSemble's published network. Its training is not published, so the trainer's settings are
# ours: those of rte4sdc.yaml, which has the same Transformer, with fewer epochs of smaller batches.
defaults:
  - override /features: itep4sdc
  - override /model: ensemble
model:
  members:
    - model=transformer model.standardise=false
    - model=transformer model.standardise=false
    - model=transformer
trainer:
  max_epochs: 60
  batch_size: 32
  learning_rate: 1e-3
  weight_decay: 1e-4
  schedule: cosine
  patience: 15
