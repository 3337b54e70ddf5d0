"""Controllers: pure steps with explicit memory."""
