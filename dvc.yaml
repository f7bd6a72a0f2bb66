# DVC deletes a stage's outputs before it runs again, so the registry and the studies, in ROADRANK_HOME, are none of them.
stages:
  prepare:
    cmd: roadrank stage prepare "${data}" ${simulated_tests}
    deps:
      - ${data}
    outs: [outputs/results.parquet]

  sweep:
    cmd: roadrank stage sweep "${overrides}"
    deps:
      - outputs/results.parquet
      - models/pretrained.onnx
      - conf/config.yaml
      - conf/data
      - conf/experiment
      - conf/features
      - conf/loss
      - conf/model
      - conf/trainer
      - conf/tutor
      - conf/sweep
    outs: [outputs/best.json]
    metrics: [outputs/sweep.json]

  train:
    cmd: roadrank stage train "${overrides}"
    deps:
      - outputs/results.parquet
      - outputs/best.json
      - models/pretrained.onnx
      - conf/config.yaml
      - conf/data
      - conf/experiment
      - conf/features
      - conf/loss
      - conf/model
      - conf/trainer
      - conf/tutor
    outs: [outputs/model.onnx, outputs/version.json]
    metrics: [outputs/train.json]

  evaluate:
    cmd: roadrank stage evaluate
    deps: [outputs/results.parquet, outputs/model.onnx]
    outs: [outputs/report, outputs/failures_found.json]
    metrics: [outputs/evaluate.json]

  promote:
    cmd: roadrank stage promote
    deps: [outputs/version.json, outputs/evaluate.json, conf/gate]
    metrics: [outputs/verdict.json]

plots:
  - Failures found:
      template: linear
      x: spent
      y:
        outputs/failures_found.json: [model, random, ceiling]
      x_label: share of simulation time
      y_label: share of failures found
