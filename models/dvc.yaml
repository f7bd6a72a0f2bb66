# A pipeline of its own, so that `dvc repro` does not wait for it: dvc repro models/dvc.yaml
stages:
  pretrain:
    wdir: ..
    cmd: roadrank pretrain --out outputs/pretrained.onnx
    deps:
      - conf/experiment/pretrain.yaml
      - conf/features/curvature.yaml
      - conf/model/hazard.yaml
      - src/roadrank/features
      - src/roadrank/networks/hazard.py
      - src/roadrank/simulation
      - src/roadrank/training
    outs: [outputs/pretrained.onnx]
