# @package _global_
# Makes models/champion.onnx: the stand-in driver is fitted to the results and teaches the network, and then the results do.
tutor: {roads: 60000, epochs: 4, fit_rounds: 30}
loss: {odd_failures: 0.02}
trainer: {refit: true}
