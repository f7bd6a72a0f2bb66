# @package _global_
# Makes models/champion.onnx: the default recipe, on every split of what models/gather.py writes.
seed: 1
data: {split_by: campaign}
trainer: {refit: true}
