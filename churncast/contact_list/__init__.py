"""`churncast decide`: whom to contact, whom to hold out, and what that is worth."""
