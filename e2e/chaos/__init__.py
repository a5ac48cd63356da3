"""Random sagas, and the judgement of what they did under faults."""
