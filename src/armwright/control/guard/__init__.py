"""The guard round a control law: what it watches, and how it stops the arm. Simulated and exported alike."""
