"""A policy as an ONNX graph. JAX traces the policy's own code, so no layer is written twice."""
