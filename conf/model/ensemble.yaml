# Each member is a model reference, which is taken as it is, or overrides, which are trained on top
# of the command's other overrides. EagleSemble has three members too.
_target_: roadrank.networks.ensemble.Ensemble
members:
  - model=hazard
  - model=hazard
  - model=hazard
