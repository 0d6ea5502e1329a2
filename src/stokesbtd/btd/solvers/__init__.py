"""Ways to improve one block of the model, and the loop that they share."""
