"""Inference, diagnostics, tables and plots."""
