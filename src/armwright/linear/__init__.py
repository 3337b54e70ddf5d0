"""An arm and its controller as linear systems about a pose, and their stability margins."""
