"""The launcher of Live VLM WebUI."""
