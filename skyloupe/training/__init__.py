"""Training: a detector, a relation network, and an adapter for the multimodal model."""
