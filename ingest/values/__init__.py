"""What an element is: its structure, its specs, and the columns that hold many of them."""
