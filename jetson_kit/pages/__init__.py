"""What the dashboard and the WebUI share: where a page listens, and who may use it."""
