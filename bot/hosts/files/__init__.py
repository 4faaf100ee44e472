"""Files on any host: reading, searching, editing, and the copies that let a change be taken back."""
