"""Model files, tables and ONNX. Each module imports only the optional libraries that it needs."""
