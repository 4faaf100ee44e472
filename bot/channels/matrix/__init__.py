"""Matrix, through matrix-nio: plain and encrypted rooms."""
