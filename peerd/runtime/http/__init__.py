"""The HTTP server: its routes, who may use them, and the dashboard."""
