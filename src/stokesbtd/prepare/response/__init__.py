"""A display gamma and a flickering lamp, found from the misfit of the frames to their instrument."""
