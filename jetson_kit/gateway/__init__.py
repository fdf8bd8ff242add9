"""The public port: an OpenAI API in front of the engine."""
