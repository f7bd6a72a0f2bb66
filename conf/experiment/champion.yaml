# @package _global_
# Makes models/champion.onnx: the stand-in driver is fitted to the results and teaches the network, and then the results do.
seed: 1
tutor: {roads: 60000, epochs: 4, fit_rounds: 30}
trainer: {refit: true}
