"""Encoders, the chat client and the local model server."""
