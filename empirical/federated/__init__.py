"""Methods that add and delete clients."""
