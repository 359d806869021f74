"""The work behind each command, one to a file.

Each job checks what it can before importing TensorFlow or Beam, which are slow to load.
"""
