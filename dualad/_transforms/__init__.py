"""The first-order transforms and `hessian`: planning, seeding, running and assembling a job."""
