_target_: roadrank.networks.ensemble.Ensemble
# Each member is a model reference, taken as it is, or overrides, trained on top of the command's other overrides.
members:
  - model=hazard
  - model=hazard
  - model=hazard
