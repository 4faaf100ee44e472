"""Chat platforms. A channel translates, renders and delivers, and decides nothing."""
