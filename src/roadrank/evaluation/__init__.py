"""The evaluator: metrics, the competition's procedure over gRPC, reports, and the trial that feeds the gate."""
