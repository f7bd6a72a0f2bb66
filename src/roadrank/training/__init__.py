"""From a Hydra config and results to a registered ONNX model."""

import logging
import warnings

# Advice on matters that do not apply here (data loader workers, optional libraries) would bury the progress bars.
warnings.filterwarnings("ignore", module=r"lightning\.|torch\.(onnx|export|_export)|copyreg")
for _name in ("onnxscript", "onnx_ir"):
    logging.getLogger(_name).setLevel(logging.ERROR)
