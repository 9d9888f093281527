"""One module a command. Each has a function named `command`: parse, call the library, print."""
