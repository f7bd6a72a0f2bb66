# @package _global_
# Makes weights like models/pretrained.onnx. It uses no real road and no real outcome.
# The roads and epochs take an estimated 45 minutes on one core. No benchmark records the alternatives.
seed: 1000
init: null
model_name: pretrained
data: {simulated_tests: 400}  # only to calibrate on
tutor: {roads: 160000, epochs: 20, learning_rate: 6e-3}
trainer: {max_epochs: 0, folds: 0}
