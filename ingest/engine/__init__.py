"""What runs a plan: nodes, cursors, threads, epochs, the optimiser and saved state."""
