# @package _global_
# Its training is not published; these settings are ours.
defaults:
  - override /features: itep4sdc
  - override /model: ensemble
model:
  members:
    - model=transformer model.standardise=false
    - model=transformer model.standardise=false
    - model=transformer
trainer: {max_epochs: 60, batch_size: 32, learning_rate: 1e-3, weight_decay: 1e-4, schedule: cosine, patience: 15}
