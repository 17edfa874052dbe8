"""What whoever has the machine can do to the database directly."""
