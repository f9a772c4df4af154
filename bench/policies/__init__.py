"""What the scheduling policies do to the waits of public logs, and what they cost."""
