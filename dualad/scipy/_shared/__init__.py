"""The mechanisms that the modules of `dualad.scipy` share. Nothing here imports one of them."""
