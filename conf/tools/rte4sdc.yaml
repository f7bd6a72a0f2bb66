# RTE4SDC, of the ICST 2026 tool competition: one Transformer, which scales its inputs itself.
name: RTE4SDC
set_up: sensodat
features:
  _target_: roadrank.features.published.OwnSegments
  max_points: 512  # our limit, by judgement, since attention costs the square of the length
networks:
  - file: rte4sdc.onnx
    inputs: [steps, mask, road]
    output: logit_of_failing
