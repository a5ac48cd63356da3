"""Gives the image a module to copy. Delete it once an example has one."""
