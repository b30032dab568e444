"""Splitting a pipeline over the ranks of a training job."""
