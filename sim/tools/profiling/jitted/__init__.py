"""The machine code that counts, and the words that it shares with Python."""
