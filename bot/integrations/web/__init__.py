"""The web: pages as text, search and screenshots."""
