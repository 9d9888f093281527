"""The verbs that join the packages below."""
