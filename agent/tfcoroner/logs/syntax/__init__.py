"""The grammars that every reader of logs shares. Each is defined once."""
