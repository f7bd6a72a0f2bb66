"""Another tool's ONNX files as one of our model files. None of its code or pickles is loaded."""
