# DVC deletes a stage's outputs before it runs again. So the registry and the studies, which are in
# .roadrank, are not outputs of any stage.
stages:
  # DVC cannot see the composed Hydra config, the installed code, the registry, or untracked data
  # from a temporary workspace. So this quick stage always runs, and writes a summary of them for
  # each other stage. The others run only if their summary has changed.
  resolve:
    cmd: roadrank stage resolve
    always_changed: true
    params:
      - params.yaml:
    outs:
      - outputs/inputs/prepare.json
      - outputs/inputs/sweep.json
      - outputs/inputs/train.json
      - outputs/inputs/promote.json

  prepare:
    cmd: roadrank stage prepare
    deps: [outputs/inputs/prepare.json]
    outs: [outputs/results.parquet]

  sweep:
    cmd: roadrank stage sweep
    deps: [outputs/inputs/sweep.json, outputs/results.parquet]
    outs: [outputs/best.json]
    metrics: [outputs/sweep.json]

  train:
    cmd: roadrank stage train
    deps: [outputs/inputs/train.json, outputs/results.parquet, outputs/best.json]
    outs: [outputs/model.onnx, outputs/version.json]
    metrics: [outputs/train.json]

  evaluate:
    cmd: roadrank stage evaluate
    deps: [outputs/results.parquet, outputs/model.onnx, outputs/version.json]
    outs: [outputs/report, outputs/failures_found.json]
    metrics: [outputs/evaluate.json]

  promote:
    cmd: roadrank stage promote
    deps: [outputs/inputs/promote.json, outputs/version.json, outputs/evaluate.json]
    metrics: [outputs/verdict.json]

plots:
  - Failures found:
      template: linear
      x: spent
      y:
        outputs/failures_found.json: [model, random, ceiling]
      x_label: share of simulation time
      y_label: share of failures found
