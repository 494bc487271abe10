"""The Laplacian, without the Hessian."""
