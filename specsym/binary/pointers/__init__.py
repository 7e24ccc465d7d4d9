"""Follows the addresses of globals and of functions through the code, to see what is done with them."""
