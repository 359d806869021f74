"""Where the steps of a job run: on threads in this process, or as a Beam pipeline."""
