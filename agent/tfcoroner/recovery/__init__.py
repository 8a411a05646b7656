"""The way back from a death to a working state. It only ever gives words and commands."""
