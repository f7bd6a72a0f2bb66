# @package _global_
# Makes models/champion.onnx: the default recipe, distilled, and learning from every split.
# The student ranked as well as its teacher with this many roads, so no more were tried.
seed: 1
trainer: {refit: true, distillation_roads: 12288}
