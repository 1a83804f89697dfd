---
DOCUMENTATION:
  name: htpasswd
  short_description: A line for an htpasswd file
  description: Hashes the password with bcrypt. The same arguments always give the same line.
  positional: password, seed
  options:
    _input: {type: str, required: true, description: The user's name.}
    password: {type: str, required: true, description: The password.}
    seed: {type: str, required: true, description: The text from which the salt is made.}
