"""Seeing a local run through: its logs, its questions and its end."""
