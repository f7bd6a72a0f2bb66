# EagleSemble, of the ICST 2026 tool competition: the mean of three Transformers.
name: EagleSemble
set_up: sensodat
features:
  _target_: roadrank.features.published.ToolSegments
  points: 197
  values: [length_m, heading_difference, heading_difference_per_m]
networks:
  - file: mini_eagle.onnx
    output: chance_of_failing
  - file: mini_eagle_mk1.onnx
    output: chance_of_failing
  - file: mini_eagle_norm.onnx
    # Those that the tool's server applies.
    mean: [0.904063, -0.003427, -0.003617]
    deviation: [0.224070, 0.378160, 0.434926]
    output: chance_of_failing
