"""From a Hydra config and results to an ONNX model. Start reading at pipeline.py."""

import logging
import warnings

# These libraries advise on matters that do not apply here, such as data loader workers and
# optional packages, and the advice would bury the progress bars.
warnings.filterwarnings("ignore", module=r"lightning\.|torch\.(onnx|export|_export)|copyreg")
logging.getLogger("onnxscript").setLevel(logging.ERROR)
logging.getLogger("onnx_ir").setLevel(logging.ERROR)
