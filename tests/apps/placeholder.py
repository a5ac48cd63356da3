"""Gives the image a module to copy. Delete it once this folder has another."""
