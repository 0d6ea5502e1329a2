"""The noise, estimated from the frames themselves."""
