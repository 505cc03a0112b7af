"""Manifests in, a suite's dataset card and index out."""
