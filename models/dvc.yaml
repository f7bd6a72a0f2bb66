# A pipeline of its own, so that `dvc repro` does not wait for it: dvc repro models/dvc.yaml
stages:
  pretrain:
    wdir: ..
    cmd: roadrank stage pretrain
    deps:
      - conf/experiment/pretrain.yaml
      - conf/features/curvature.yaml
      - conf/model/hazard.yaml
      - src/roadrank/features/curvature.py
      - src/roadrank/networks/hazard.py
      - src/roadrank/simulation
    outs: [outputs/pretrained.onnx]
