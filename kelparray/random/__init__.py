"""Random arrays, made on the device that will hold them."""
