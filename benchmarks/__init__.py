"""Backstay's speed and memory, beside floors and peers that are measured in the same run."""
