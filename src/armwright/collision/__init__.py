"""How far an arm is from itself and its surroundings."""
