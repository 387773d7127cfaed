"""The class roster, access codes and session tokens."""
