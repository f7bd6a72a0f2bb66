defaults:
  - roadrank_schema
  - _self_
  - data: default
  - features: curvature
  - model: hazard
  - loss: bce
  - trainer: default
  - callbacks: default
  - tutor: none
  - gate: default
  - optional sweep: ${model}
  - experiment: null

seed: 0
# Weights to start from: a model reference, null, or auto, which takes `pretrained` where it has the same features and network.
init: auto
# The registered model that gets the new version. Simulated results alone go to this name plus "-simulated".
model_name: roadrank

sweep:
  name: null  # by default, made from the data, the config and the code, so that the same command resumes the same study
  trials: 20  # the study's total
  minutes: null  # also a total; no trial starts after it
  prune: true
  inference_time: false  # a second objective; the fastest trial within auc_tolerance of the best then wins
  auc_tolerance: 0.005
  ensemble: 1  # how many of the best trials make up the registered model
  workers: null  # by default, workers_per_gpu for each GPU, or else one for each core
  workers_per_gpu: 1
  storage: null  # an Optuna storage URL; by default, SQLite in ROADRANK_HOME
  scheduler: null  # a Dask scheduler's address
  space:
    trainer.learning_rate: {low: 1e-4, high: 5e-3, log: true}
    trainer.weight_decay: {low: 1e-4, high: 0.3, log: true}
