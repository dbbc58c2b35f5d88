"""Work out what bash would do with a script. Nothing here starts a program or writes a file."""
