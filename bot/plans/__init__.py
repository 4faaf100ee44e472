"""The plan file, its revisions and approvals, and the states that a plan goes through."""
