"""The ports on one machine: objects in memory, and processes in place of pods."""
