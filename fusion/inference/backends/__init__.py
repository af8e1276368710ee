"""What runs a trained model: PyTorch, scikit-learn or ONNX Runtime."""
