# ITEP4SDC, of the ICST 2026 tool competition: one bidirectional LSTM.
name: ITEP4SDC
set_up: sensodat
features:
  _target_: roadrank.features.published.ToolSegments
  points: 197
  values: [length_m, turn_degrees, menger_curvature]
networks:
  - file: itep4sdc.onnx
    # Those of the tool's three scalers, which it keeps as pickles.
    mean: [0.89928, 0.0030985, 0.000011331]
    deviation: [0.22854, 1.78677, 0.033826]
    output: chance_of_passing
