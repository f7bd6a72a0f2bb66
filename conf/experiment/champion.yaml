# @package _global_
# Makes models/champion.onnx: the default recipe, learning from every split.
seed: 1
trainer: {refit: true}
