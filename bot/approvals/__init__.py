"""Who may decide what, the two-person rule, and the record of approvals."""
